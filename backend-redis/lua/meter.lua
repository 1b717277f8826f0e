-- What all meters share. The stored form is that of core's meter/format.rs.

-- By algorithm: function(value, count, cost, times, nonce_at, a, b, c), where a, b and c are the
-- meter's settings and `nonce_at` is a position in `input`. It makes the same charge `times` times,
-- and returns
--   the value to store or false, the count to store or false, and the meter's end,
--   then for the first charge: limit, used before, generation, anchor, reset_at, retry_at.
-- A meter that cannot be charged at all returns false twice and the code of that outcome.
--
-- The count is the first of a meter's own numbers. Most charges change nothing else, and return
-- only that, which spares packing a value. Passed back, it stands in for the one in `value`.
local gauges = {}

-- By algorithm: function(value, anchor, cost, actual, a, b, c). For a running meter it returns
--   its generation, when the ticket lapses, the corrected value with its end, and whether the
--   meter is to be deleted instead.
-- The value is false if the correction would overflow.
local corrections = {}

local function with_count(value, count)
  return pack('<c16I8c0', value, count, string.sub(value, 25))
end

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
