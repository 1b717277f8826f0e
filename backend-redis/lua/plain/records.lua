-- The operations on whole records of any type.

do
  local GET, DELETE, RESTORE = 7, 8, 9

  -- A hash's fields and values in turn. Of two with one name, the later counts.
  local function list_fields(key, hash)
    local fields = additions[hash] and call('HGETALL', KEYS[key]) or {}
    for field, value in pairs(hash) do
      fields[#fields + 1] = field
      fields[#fields + 1] = value
    end
    for _, text in ipairs(fields) do
      bytes_left = bytes_left - #text - 16
    end
    return fields
  end

  -- Answers with the string or the fields, and the deadline or 0, set aside.
  operations[GET] = function(key)
    local value = load(key)
    local deadline = value and deadline_of(key)
    if not deadline then
      return NOTHING
    elseif value == OPAQUE then
      value = call('TYPE', KEYS[key]).ok == 'hash' and hash_at(key) or error(NOT_A_VALUE, 0)
    end
    if type(value) == 'table' then
      value = list_fields(key, value)
    else
      bytes_left = bytes_left - #value
    end
    return aside({ value, deadline == NEVER and 0 or deadline })
  end

  operations[DELETE] = function(key)
    local DELETED, ABSENT = '\10', '\11'
    if not deadline_of(key) then
      return ABSENT
    end
    put(key, false)
    return DELETED
  end

  -- The value is a string, or a hash of `size` fields. A record that never expires has no deadline.
  operations[RESTORE] = function(key, value, overwrite, deadline, size)
    local STORED, KEPT, EXPIRED = '\12', '\13', '\14'
    if deadline and deadline <= now then
      return EXPIRED
    elseif not overwrite and deadline_of(key) then
      return KEPT
    elseif size then
      sizes[value] = size
    end
    put(key, value, deadline or NEVER)
    return STORED
  end
end
