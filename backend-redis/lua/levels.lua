-- The level of a GCRA bucket is two numbers: whole costs, and a fraction in units of 1 / period.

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
  local MAX_TTL = 36500 * 86400000
  local millis = mul_add_div_up(whole, period, fraction, amount)
  return millis < MAX_TTL and millis or MAX_TTL
end

-- From the level stored at the instant `at`: `now`, or a later instant if the clock has stepped
-- back, and the level then.
local function current_level(at, whole, fraction, period, amount)
  fraction = fraction < period and fraction or period - 1
  return at > now and at or now, drained(whole, fraction, now - at, period, amount)
end
