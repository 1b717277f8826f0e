-- The operations on one field of a hash, and how a changed hash is stored.

do
  local HASH_INCR, HASH_PUT, HASH_GET = 4, 5, 6
  local FIELD_COUNTER, ADDED, REPLACED, NO_FIELD, FIELD = 4, '\5', '\6', '\131', 132
  local MAX_FIELDS = 100000

  -- The field's value, or false, and the live hash, or false.
  local function load_field(key, field)
    local hash = load(key, true)
    if not hash then
      return false, false
    elseif type(hash) ~= 'table' then
      error(NOT_A_HASH, 0)
    end
    return hash.changed[field] or hash.stored and call('HGET', KEYS[key], field), hash
  end

  local function put_field(key, hash, field, value, is_new, asked)
    hash = hash or { size = 0, changed = {}, stored = false }
    if is_new then
      if hash.size >= MAX_FIELDS then
        error(TOO_MANY_FIELDS, 0)
      end
      assign(hash, 'size', hash.size + 1)
    end
    assign(hash.changed, field, value)
    put(key, hash, kept_deadline(key, asked))
  end

  operations[HASH_INCR] = function(key, at)
    local field, by, expiry, after = scan('<I4c0dd', input, at)
    local asked = deadline_of(expiry)
    local old, hash = load_field(key, field)
    local sum = add_to_counter(old, by)
    put_field(key, hash, field, format('%d', sum), not old, asked)
    return pack('<Bi8', FIELD_COUNTER, sum), after
  end

  operations[HASH_PUT] = function(key, at)
    local field, value, expiry, after = scan('<I4c0I4c0d', input, at)
    local asked = deadline_of(expiry)
    local old, hash = load_field(key, field)
    put_field(key, hash, field, value, not old, asked)
    return old and REPLACED or ADDED, after
  end

  operations[HASH_GET] = function(key, at)
    local field, after = scan('<I4c0', input, at)
    local value = load_field(key, field)
    return value and pack('<BI4c0', FIELD, #value, value) or NO_FIELD, after
  end

  -- `unpack` fails on some 8,000 items, and just below that it crashes Redis 6.2.
  local function write_in_chunks(command, name, arguments)
    for first = 1, #arguments, 1000 do
      call(command, name, unpack(arguments, first, math.min(first + 999, #arguments)))
    end
  end

  function commit_hash(key, hash, deadline)
    local name, replaces = KEYS[key], stored_deadlines[key] ~= NO_KEY and not hash.stored
    local fields, stale = {}, {}
    for field, value in pairs(hash.changed) do
      fields[#fields + 1] = field
      fields[#fields + 1] = value
    end
    if replaces and call('TYPE', name).ok == 'hash' then
      -- Not DEL: a key that vanishes from a migrating slot cannot be written again.
      for _, field in ipairs(call('HKEYS', name)) do
        if not hash.changed[field] then
          stale[#stale + 1] = field
        end
      end
    elseif replaces then
      -- A full server refuses the SET. It would allow the DEL, and after it anything.
      call('SET', name, '')
      call('DEL', name)
    end
    write_in_chunks('HSET', name, fields)
    write_in_chunks('HDEL', name, stale)
    if deadline == NEVER then
      if replaces then
        call('PERSIST', name)
      end
    elseif not hash.stored or deadline ~= stored_deadlines[key] then
      call('PEXPIREAT', name, format('%d', deadline))
    end
  end
end
