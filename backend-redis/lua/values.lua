-- The operations on plain values. Outcomes have the codes of core's outcome_format.rs.

do
  local INCR, SET_NX, DECREMENT = 1, 2, 3
  local COUNTER, STORED, EXISTS, TAKEN, INSUFFICIENT, MISSING = 1, '\2', '\3', 7, 8, '\9'

  operations[INCR] = function(key, at)
    local by, expiry, after = scan('<dd', input, at)
    local asked = deadline_of(expiry)
    local sum = add_to_counter(load(key, NOT_A_VALUE), by)
    local deadline = kept_deadline(key, asked)
    put(key, format('%d', sum), deadline)
    return pack('<Bi8i8', COUNTER, sum, deadline), after
  end

  operations[SET_NX] = function(key, at)
    local value, expiry, after = scan('<I4c0d', input, at)
    local deadline = deadline_of(expiry)
    if values[key] then
      return EXISTS, after, true
    end
    put(key, value, deadline)
    return STORED, after
  end

  operations[DECREMENT] = function(key, at)
    local by, after = scan('<d', input, at)
    local text = load(key, NOT_A_VALUE)
    if not text then
      return MISSING, after, true
    end
    local available = read_counter(text)
    if available < by then
      return pack('<Bi8', INSUFFICIENT, available), after, true
    end
    put(key, format('%d', available - by), deadlines[key])
    return pack('<Bi8', TAKEN, available - by), after
  end
end
