-- Charges and refunds within a list. Each loads a value, asks its meter, and stores the answer.

do
  local CHARGE, REFUND = 10, 11
  local ADMITTED, DENIED, APPLIED, LAPSED, REPEATED = 15, 16, '\19', '\20', '\21'
  local MARKER = '\252\22'

  operations[CHARGE] = function(key, at)
    local algorithm, a, b, c, cost, nonce, after = scan('<Bddddd', input, at)
    local old = load(key, NOT_THIS_METER)
    local value, count, ends, limit, used, generation, anchor, reset_at, retry_at =
      gauges[algorithm](old, false, cost, 1, after - NONCE_SIZE, a, b, c)
    if not limit then
      return string.char(ends), after, true
    end
    local room = limit - used
    if cost > room then
      local remaining = room > 0 and room or 0
      return pack('<Bi8i8i8i8', DENIED, limit, remaining, reset_at, retry_at or 0), after, true
    end
    if value or count then
      put(key, value or with_count(old, count), ends)
    end
    local left = room - cost
    return pack('<Bi8i8i8i8i8i8', ADMITTED, limit, left, reset_at, generation, anchor, nonce), after
  end

  operations[REFUND] = function(key, at)
    local algorithm, a, b, c, cost, actual, generation, anchor, serial, marker, frees, after =
      scan('<BddddddddHH', input, at)
    local found, lapses_at, value, ends, emptied =
      corrections[algorithm](load(key, NOT_THIS_METER), anchor, cost, actual, a, b, c)
    local lapsed = found ~= generation or now >= lapses_at
    if lapsed then
      -- There is nothing left to correct.
    elseif values[marker] then
      return REPEATED, after
    elseif not value then
      error(OVERFLOW, 0)
    elseif emptied then
      put(key, false, NEVER)
    else
      put(key, value, ends)
      put(marker, MARKER, lapses_at)
    end
    -- The id is freed only if it remembers this ticket, and not a later charge that reused it.
    local id = actual == 0 and frees > 0 and load(frees)
    local ticket = pack('<i8i8i8', generation, anchor, serial)
    if type(id) == 'string' and string.find(id, ticket, 1, true) then
      put(frees, false, NEVER)
    end
    return lapsed and LAPSED or APPLIED, after
  end
end
