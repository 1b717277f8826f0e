-- The operations on whole records of any type.

do
  local GET, DELETE, RESTORE = 7, 8, 9
  local DELETED, ABSENT, STORED, KEPT, EXPIRED = '\10', '\11', '\12', '\13', '\14'
  local NO_RECORD, BYTES, HASH = '\128', 129, 130

  strings = {}

  local function pack_hash(key, hash)
    local parts = { '' }
    local function add(field, value)
      parts[#parts + 1] = pack('<I4c0I4c0', #field, field, #value, value)
    end
    local stored = hash == old_values[key] and call('HGETALL', KEYS[key]) or {}
    for index = 1, #stored, 2 do
      if not hash[stored[index]] then
        add(stored[index], stored[index + 1])
      end
    end
    for field, value in pairs(hash) do
      add(field, value)
    end
    parts[1] = pack('<BdI4', HASH, deadlines[key], #parts - 1)
    return table.concat(parts)
  end

  operations[GET] = function(key, at)
    local value = load(key)
    if not value then
      return NO_RECORD, at
    elseif value == UNREAD then
      error(NOT_A_VALUE, 0)
    elseif type(value) == 'table' then
      return pack_hash(key, value), at
    end
    return pack('<BdI4c0', BYTES, deadlines[key], #value, value), at
  end

  operations[DELETE] = function(key, at)
    if not values[key] then
      return ABSENT, at
    end
    put(key, false, NEVER)
    return DELETED, at
  end

  -- A string if `size` is 0, else a hash of that many fields.
  local function scan_value(size, at)
    if size == 0 then
      return scan('<I4c0', input, at)
    end
    local fields = {}
    for _ = 1, size do
      local field, value
      field, value, at = scan('<I4c0I4c0', input, at)
      fields[field] = value
    end
    sizes[fields] = size
    return fields, at
  end

  operations[RESTORE] = function(key, at)
    local overwrite, expires, deadline, size, value_at = scan('<BBdI4', input, at)
    local value, after = scan_value(size, value_at)
    if expires == 1 and deadline <= now then
      return EXPIRED, after
    elseif values[key] and overwrite == 0 then
      return KEPT, after
    end
    put(key, value, deadline)
    return STORED, after
  end
end
