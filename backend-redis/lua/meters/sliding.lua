-- Sliding windows from two buckets. Settings: limit, period.
-- Stored: the current bucket and the previous one.

do
  local SLIDING, HEADER, LAYOUT = 14, 0x12FC, '<HI6I8I8I8'

  operations[SLIDING] = function(key, nonce, times, cost, limit, period)
    local generation, old_end, current, previous = load_meter(key, HEADER, LAYOUT, 32)
    local ends = old_end
    if not generation or ends - 2 * period - now > period then
      generation, ends, current, previous = nonce, now - now % period + 2 * period, 0, 0
    elseif now >= ends - period then
      ends, current, previous = ends + period, 0, current
    end
    local start = ends - 2 * period
    local overlap = now > start and period - (now - start) or period
    local used = current + mul_add_div_up(previous, overlap, 0, period)
    local taken = fitting(limit, used, cost, times)
    if taken and taken > 0 then
      current = current + taken
      put_meter(key, pack(LAYOUT, HEADER, generation, ends, current, previous), ends, old_end)
    end
    local reset_at = current > 0 and ends or used > 0 and ends - period or now
    return found, not taken, limit, used, reset_at, generation, start
  end

  correctors[SLIDING] = function(key, its_generation, anchor, _, cost, actual, _, period)
    local generation, ends, current, previous = load_meter(key, HEADER, LAYOUT, 32)
    if generation ~= its_generation or now >= anchor + 2 * period then
      return
    elseif anchor == ends - 2 * period then
      current = corrected(current, cost, actual)
    elseif anchor == ends - 3 * period then
      previous = corrected(previous, cost, actual)
    else
      return
    end
    put_meter(key, pack(LAYOUT, HEADER, generation, ends, current, previous), ends, ends)
    return anchor + 2 * period
  end
end
