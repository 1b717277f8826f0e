-- The operations on plain values.

do
  local INCR, SET_NX, DECREMENT = 1, 2, 3

  operations[INCR] = function(key, by, expiry)
    local COUNTER = 1
    local asked = expiry > 0 and now + expiry or fixed_deadline(expiry)
    local text = not has_pieces and values[key] or load(key)
    local deadline = text and deadline_of(key)
    local sum = deadline and add_to_counter(text, by) or by
    local new_deadline = gained(deadline, asked)
    if by ~= 0 or new_deadline then
      put(key, format('%d', sum), new_deadline)
    end
    deadline = new_deadline or deadline
    return pack('<Bi8i8', COUNTER, sum, deadline == NEVER and 0 or deadline)
  end

  operations[SET_NX] = function(key, value, expiry)
    local STORED, EXISTS = '\2', '\3'
    local asked = expiry > 0 and now + expiry or fixed_deadline(expiry)
    if deadline_of(key) then
      return EXISTS, true
    end
    put(key, value, asked)
    return STORED
  end

  operations[DECREMENT] = function(key, by)
    local TAKEN, INSUFFICIENT, MISSING = 7, 8, '\9'
    local text = not has_pieces and values[key] or load(key)
    if not text or not deadline_of(key) then
      return MISSING, true
    end
    local available = add_to_counter(text, 0)
    if available < by then
      return pack('<Bi8', INSUFFICIENT, available), true
    elseif by > 0 then
      put(key, format('%d', available - by))
    end
    return pack('<Bi8', TAKEN, available - by)
  end
end
