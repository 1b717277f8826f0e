-- What all meters share. The stored form is that of core's meter/format.rs: a header, the
-- generation, the end, and the meter's own numbers, which the scripts call n1 to n5.

local WINDOW, SLIDING, GCRA, QUOTA = 1, 2, 3, 4
-- A meter's header is this plus 256 times its algorithm.
local METER_HEADER = 0x10FC

-- The usage.
local WINDOW_LAYOUT = '<HI6I8I8'
-- The current bucket and the previous one.
local SLIDING_LAYOUT = '<HI6I8I8I8'
-- An instant, and the level then: whole costs, and a fraction in units of 1 / period.
local GCRA_LAYOUT = '<HI6I8I8I8I8'
-- The stage, the allowance, the spending, the lease and the number of its holders.
local QUOTA_LAYOUT = '<HI6I8I8I8I8I8I8'
local NEVER_LOADED, LOADED, INVALIDATED = 0, 1, 2

-- How much of `times` charges of `cost` goes into `room`.
local function fitting(room, cost, times)
  if cost * times <= room then
    return cost * times
  end
  return room > 0 and room - room % cost or 0
end
