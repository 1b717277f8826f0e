-- What all meters share. The stored form is that of core's meter/format.rs.

-- By algorithm: function(value, cost, times, nonce, a, b, c), where a, b and c are the meter's
-- settings. It makes the same charge `times` times, and returns
--   the value to store, or false, and its end,
--   then for the first charge: limit, used before, generation, anchor, reset_at, retry_at.
-- A meter that cannot be charged at all returns false and the code of that outcome.
local gauges = {}

-- By algorithm: function(value, anchor, cost, actual, a, b, c). For a running meter it returns
--   its generation, when the ticket lapses, the corrected value with its end, and whether the
--   meter is to be deleted instead.
-- The value is false if the correction would overflow.
local corrections = {}

-- Where every meter has its end.
local END_LAYOUT, END_POSITION = '<I8', 9

-- The generation, end and own numbers of the meter in `value`, or nothing if it has ended.
local function read_meter(value, header, layout, size)
  if not value then
    return
  end
  if #value ~= size then
    reject(value, header, NOT_THIS_METER)
  end
  local found, generation, ends, a, b, c, d, e = scan(layout, value)
  if found ~= header or ends >= INSTANT_LIMIT or a > MAX_COUNT or b > MAX_COUNT
    or c and (c > MAX_COUNT or d and (d > MAX_COUNT or e and e > MAX_COUNT)) then
    reject(value, header, NOT_THIS_METER)
  end
  if now < ends then
    return generation, ends, a, b, c, d, e
  end
end

-- How much of `times` charges of `cost` goes into `room`.
local function fitting(room, cost, times)
  if cost * times <= room then
    return cost * times
  end
  return room > 0 and room - room % cost or 0
end

-- `count` with a charge's cost replaced by its actual one, or false on overflow.
local function corrected(count, cost, actual)
  count = math.max(count + (actual - cost), 0)
  return count <= MAX_COUNT and count
end
