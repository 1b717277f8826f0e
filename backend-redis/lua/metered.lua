-- Reading and charging a meter within any list.

-- The header of a meter of `algorithm`. Then, if one is running at `key`, its generation, its end
-- and its own numbers.
local function load_meter(key, algorithm)
  local value = load(key, NOT_THIS_METER)
  --#include unpack_meter.lua
  if not is_sound then
    reject(value, header, NOT_THIS_METER)
  elseif not generation then
    return header
  end
  return header, generation, ends, n1, n2, n3, n4, n5
end

do
  local CHARGE = 10

  operations[CHARGE] = function(key, at)
    local ADMITTED, DENIED = 15, 16
    local algorithm, a, b, c, cost, nonce, after = scan('<Bddddd', input, at)
    local header, generation, ends, n1, n2, n3, n4, n5 = load_meter(key, algorithm)
    local times, nonce_at, may_patch = 1, after - NONCE_SIZE, false
    --#include gauge.lua
    if obstacle then
      return string.char(obstacle), after, true
    end
    local room = limit - used
    if cost > room then
      local remaining = room > 0 and room or 0
      return pack('<Bi8i8i8i8', DENIED, limit, remaining, reset_at, retry_at or 0), after, true
    end
    if new_value then
      put(key, new_value, ends)
    end
    local left = room - cost
    return pack('<Bi8i8i8i8i8i8', ADMITTED, limit, left, reset_at, generation, anchor, nonce), after
  end
end
