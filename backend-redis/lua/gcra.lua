-- GCRA as a draining bucket. Settings: burst, period, amount.
-- A level is two numbers: whole costs, and a fraction in units of 1 / period.

do
  local HEADER, LAYOUT, SIZE = 0x13FC, '<HI6I8I8I8I8', 40
  local MAX_TTL = 36500 * 86400000

  -- The first level less the second, or zero.
  local function minus(period, whole, fraction, less, less_fraction)
    if less > whole or less == whole and less_fraction >= fraction then
      return 0, 0
    elseif fraction < less_fraction then
      return whole - less - 1, fraction + period - less_fraction
    end
    return whole - less, fraction - less_fraction
  end

  local function drained(whole, fraction, elapsed, period, amount)
    if elapsed <= 0 then
      return whole, fraction
    end
    return minus(period, whole, fraction, mul_add_div(elapsed, amount, 0, period))
  end

  local function time_to_drain(period, amount, whole, fraction)
    local millis = mul_add_div_up(whole, period, fraction, amount)
    return millis < MAX_TTL and millis or MAX_TTL
  end

  -- The generation, the end, and the level with the instant at which it holds: `now`, or later
  -- if the clock has stepped back.
  local function read(value, period, amount)
    local generation, ends, at, whole, fraction = read_meter(value, HEADER, LAYOUT, SIZE)
    if not generation then
      return
    elseif at >= INSTANT_LIMIT then
      error(UNREADABLE, 0)
    end
    fraction = fraction < period and fraction or period - 1
    return generation, ends, at > now and at or now,
      drained(whole, fraction, now - at, period, amount)
  end

  gauges[3] = function(value, _, cost, times, nonce_at, burst, period, amount)
    local generation, ends, at, whole, fraction = read(value, period, amount)
    if not generation or at - now > period then
      generation, ends, at, whole, fraction = scan('<d', input, nonce_at), now, now, 0, 0
    end
    local used = fraction > 0 and whole + 1 or whole

    local taken = fitting(burst - used, cost, times)
    if taken > 0 then
      ends = at + time_to_drain(period, amount, whole + taken, fraction)
      return pack(LAYOUT, HEADER, generation, ends, at, whole + taken, fraction), false, ends,
        burst, used, generation, at, ends
    end
    -- After a change to a slower rate, the key may expire before the bucket has drained.
    local reset_at = used == 0 and now
      or math.min(ends, at + time_to_drain(period, amount, whole, fraction))
    local retry_at = cost <= burst and math.min(ends,
      at + time_to_drain(period, amount, minus(period, whole, fraction, burst - cost, 0)))
    return false, false, ends, burst, used, generation, at, reset_at, retry_at
  end

  corrections[3] = function(value, anchor, cost, actual, _, period, amount)
    local generation, ends, at, whole, fraction = read(value, period, amount)
    if not generation then
      return
    end
    local lapses_at = anchor + time_to_drain(period, amount, cost, 0)
    if actual <= cost then
      -- What has drained is already free again; giving it back too would admit it twice.
      local back, back_fraction = drained(cost, 0, at - anchor, period, amount)
      if back >= cost - actual then
        back, back_fraction = cost - actual, 0
      end
      whole, fraction = minus(period, whole, fraction, back, back_fraction)
    else
      whole = whole + (actual - cost)
      if whole + (fraction > 0 and 1 or 0) > MAX_COUNT then
        return generation, lapses_at, false
      end
    end
    -- The end never comes closer here, so that the tickets of other charges stay good.
    ends = math.max(ends, at + time_to_drain(period, amount, whole, fraction))
    return generation, lapses_at, pack(LAYOUT, HEADER, generation, ends, at, whole, fraction), ends
  end
end
