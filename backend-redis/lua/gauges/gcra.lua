-- GCRA as a draining bucket. Settings: burst, period, amount.
-- Stored: an instant (n1), and the level then, in whole costs (n2) and a fraction (n3).

local period, amount = b, c
local whole, fraction = 0, 0
if generation and n1 - now <= period then
  anchor, whole, fraction = current_level(n1, n2, n3, period, amount)
else
  generation = scan('<d', input, nonce_at)
  ends, anchor = now, now
end
limit, used = a, fraction > 0 and whole + 1 or whole

local taken = fitting(limit - used, cost, times)
if taken > 0 then
  ends = anchor + time_to_drain(period, amount, whole + taken, fraction)
  new_value = pack(GCRA_LAYOUT, header, generation, ends, anchor, whole + taken, fraction)
  reset_at = ends
else
  -- After a change to a slower rate, the key may expire before the bucket has drained.
  reset_at = used == 0 and now
    or math.min(ends, anchor + time_to_drain(period, amount, whole, fraction))
  retry_at = cost <= limit and math.min(ends,
    anchor + time_to_drain(period, amount, minus(period, whole, fraction, limit - cost, 0)))
end
