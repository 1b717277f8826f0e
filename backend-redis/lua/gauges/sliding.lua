-- Sliding windows from two buckets. Settings: limit, period.
-- Stored: the current bucket (n1) and the previous one (n2).

local period, current, previous, is_new_bucket = b, n1, n2, false
if not generation or ends - 2 * period - now > period then
  generation = scan('<d', input, nonce_at)
  ends, current, previous, is_new_bucket = now - now % period + 2 * period, 0, 0, true
elseif now >= ends - period then
  ends, current, previous, is_new_bucket = ends + period, 0, current, true
end
anchor = ends - 2 * period
local overlap = now > anchor and period - (now - anchor) or period
limit, used, reset_at = a, current + mul_add_div_up(previous, overlap, 0, period), ends

local taken = fitting(limit - used, cost, times)
if taken == 0 then
  -- When the usage, which is above `level`, no longer is: one bucket has to fade until it fits.
  local function falls_to(level)
    if level >= current then
      return ends - period - mul_add_div(level - current, period, 0, previous)
    end
    return ends - mul_add_div(level, period, 0, current)
  end
  reset_at = used == 0 and now or falls_to(0)
  retry_at = cost <= limit and used > limit - cost and falls_to(limit - cost)
elseif may_patch and not is_new_bucket then
  new_n1 = current + taken
else
  new_value = pack(SLIDING_LAYOUT, header, generation, ends, current + taken, previous)
end
