-- GCRA as a draining bucket. Settings: burst, period, amount.
-- Stored: an instant, and the level then: whole costs, and a fraction in units of 1 / period.

do
  local GCRA, HEADER, LAYOUT = 15, 0x13FC, '<HI6I8I8I8I8'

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

  local function time_to_drain(whole, fraction, period, amount)
    local MAX_TTL = 36500 * 86400000
    local millis = mul_add_div_up(whole, period, fraction, amount)
    return millis < MAX_TTL and millis or MAX_TTL
  end

  -- The generation and the end. Then `now`, or a later instant if the clock has stepped back, and
  -- the level at that instant.
  local function load_bucket(key, period, amount)
    local INSTANT_LIMIT = 2 ^ 48
    local generation, ends, at, whole, fraction = load_meter(key, HEADER, LAYOUT, 40)
    if not generation then
      return
    elseif at >= INSTANT_LIMIT then
      error(UNREADABLE, 0)
    end
    fraction = fraction < period and fraction or period - 1
    return generation, ends, at > now and at or now,
      drained(whole, fraction, now - at, period, amount)
  end

  operations[GCRA] = function(key, nonce, times, cost, burst, period, amount)
    local generation, old_end, at, whole, fraction = load_bucket(key, period, amount)
    if not generation or at - now > period then
      generation, old_end, at, whole, fraction = nonce, now, now, 0, 0
    end
    local used = fraction > 0 and whole + 1 or whole
    local taken = fitting(burst, used, cost, times)
    if not taken then
      return found, true
    end
    local ends = at + time_to_drain(whole + taken, fraction, period, amount)
    if taken > 0 then
      local value = pack(LAYOUT, HEADER, generation, ends, at, whole + taken, fraction)
      put_meter(key, value, ends, old_end)
    else
      -- After a change to a slower rate, the key may expire before the bucket has drained.
      ends = used == 0 and now or math.min(ends, old_end)
    end
    return found, false, burst, used, ends, generation, at
  end

  correctors[GCRA] = function(key, its_generation, anchor, _, cost, actual, _, period, amount)
    local generation, old_end, at, whole, fraction = load_bucket(key, period, amount)
    local lapses_at = anchor + time_to_drain(cost, 0, period, amount)
    if generation ~= its_generation or now >= lapses_at then
      return
    elseif actual > cost then
      whole = whole + (actual - cost)
      in_range(fraction > 0 and whole + 1 or whole)
    else
      -- What has drained is already free again; giving it back too would admit it twice.
      local back, back_fraction = drained(cost, 0, at - anchor, period, amount)
      if back >= cost - actual then
        back, back_fraction = cost - actual, 0
      end
      whole, fraction = minus(period, whole, fraction, back, back_fraction)
    end
    -- The end never comes closer here, so that the tickets of other charges stay good.
    local ends = math.max(old_end, at + time_to_drain(whole, fraction, period, amount))
    put_meter(key, pack(LAYOUT, HEADER, generation, ends, at, whole, fraction), ends, old_end)
    return lapses_at
  end
end
