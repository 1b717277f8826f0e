-- A block that reads `value`, a string or false, as a meter of `algorithm`.
--
-- It declares the following. `generation` is set only if the meter is sound and has not ended.
local generation, ends, n1, n2, n3, n4, n5
local is_sound = not value
local header = METER_HEADER + 256 * algorithm

if value then
  local layout, size, largest_n1 = WINDOW_LAYOUT, 24, MAX_COUNT
  if algorithm == WINDOW then
    -- As above.
  elseif algorithm == SLIDING then
    layout, size = SLIDING_LAYOUT, 32
  elseif algorithm == GCRA then
    layout, size, largest_n1 = GCRA_LAYOUT, 40, INSTANT_LIMIT - 1
  else
    layout, size, largest_n1 = QUOTA_LAYOUT, 56, INVALIDATED
  end
  if #value == size then
    -- After a meter's last number comes `scan`'s next position, which passes any check, then nil.
    local found
    found, generation, ends, n1, n2, n3, n4, n5 = scan(layout, value)
    is_sound = found == header and ends < INSTANT_LIMIT
      and n1 <= (now < ends and largest_n1 or MAX_COUNT) and n2 <= MAX_COUNT
      and (not n3 or n3 <= MAX_COUNT and (not n5 or n4 <= MAX_COUNT and n5 <= MAX_COUNT))
    generation = is_sound and now < ends and generation
  end
end
