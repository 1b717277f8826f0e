-- Sliding windows from two buckets. Settings: limit, period.

do
  local HEADER, LAYOUT, SIZE = 0x12FC, '<HI6I8I8I8', 32

  -- When the usage, which is above `level`, no longer is: one bucket has to fade until it fits.
  local function falls_to(level, period, ends, current, previous)
    if level >= current then
      return ends - period - mul_add_div(level - current, period, 0, previous)
    end
    return ends - mul_add_div(level, period, 0, current)
  end

  gauges[2] = function(value, count, cost, times, nonce_at, limit, period)
    local generation, ends, current, previous = read_meter(value, HEADER, LAYOUT, SIZE)
    local is_new_bucket = true
    if not generation or ends - 2 * period - now > period then
      generation = scan('<d', input, nonce_at)
      ends, current, previous = now - now % period + 2 * period, 0, 0
    elseif now >= ends - period then
      ends, current, previous = ends + period, 0, count or current
    else
      current, is_new_bucket = count or current, false
    end
    local start = ends - 2 * period
    local overlap = now > start and period - (now - start) or period
    local used = current + mul_add_div_up(previous, overlap, 0, period)

    local taken = fitting(limit - used, cost, times)
    if taken > 0 then
      return is_new_bucket and pack(LAYOUT, HEADER, generation, ends, taken, previous),
        not is_new_bucket and current + taken, ends, limit, used, generation, start, ends
    end
    local reset_at = used == 0 and now or falls_to(0, period, ends, current, previous)
    local retry_at = cost <= limit and used > limit - cost
      and falls_to(limit - cost, period, ends, current, previous)
    return false, false, ends, limit, used, generation, start, reset_at, retry_at
  end

  corrections[2] = function(value, anchor, cost, actual, _, period)
    local generation, ends, current, previous = read_meter(value, HEADER, LAYOUT, SIZE)
    if not generation then
      return
    elseif anchor == ends - 2 * period then
      current = corrected(current, cost, actual)
    elseif anchor == ends - 3 * period then
      previous = corrected(previous, cost, actual)
    else
      return
    end
    return generation, anchor + 2 * period,
      current and previous and pack(LAYOUT, HEADER, generation, ends, current, previous), ends
  end
end
