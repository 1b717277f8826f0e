-- A block that makes the same charge `times` times on a meter that unpack_meter.lua has read.
--
-- It uses what that block declares, `algorithm`, the meter's settings `a`, `b` and `c`, `cost`,
-- `may_patch`, and the nonce at `nonce_at` in `input`. It brings `generation` and `ends` up to date,
-- and declares the following, which each file in gauges/ sets for its algorithm.

-- What to store, if anything. Most charges change only n1, and with `may_patch` give only that.
local new_value, new_n1
-- How the first charge finds the meter, unless there is an obstacle: the code of that outcome.
local obstacle, limit, used, anchor, reset_at, retry_at

if algorithm == WINDOW then
  --#include gauges/window.lua
elseif algorithm == SLIDING then
  --#include gauges/sliding.lua
elseif algorithm == GCRA then
  --#include gauges/gcra.lua
else
  --#include gauges/quota.lua
end
