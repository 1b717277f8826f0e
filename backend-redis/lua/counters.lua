-- What the writes to plain values and to hashes share.

-- An expiry is a TTL if positive and never if 0. An instant is sent as -1 - instant.
local function deadline_of(expiry)
  if expiry >= 0 then
    return expiry > 0 and now + expiry or NEVER
  elseif -1 - expiry <= now then
    error(PAST_EXPIRY, 0)
  end
  return -1 - expiry
end

-- A write keeps the deadline that its key has, and gives one to a key without.
local function kept_deadline(key, asked)
  return deadlines[key] ~= NEVER and deadlines[key] or asked
end

local find = string.find

-- Only canonical decimal text is a counter; Lua's own conversion accepts far more.
local function read_counter(text)
  local number = #text <= 17 and (text == '0' or find(text, '^%-?[1-9]%d*$')) and text + 0
  if not number or number > MAX_COUNT or number < -MAX_COUNT then
    error(NOT_A_COUNTER, 0)
  end
  return number
end

local function add_to_counter(text, by)
  local sum = text and read_counter(text) + by or by
  if sum > MAX_COUNT or sum < -MAX_COUNT then
    error(OVERFLOW, 0)
  end
  return sum
end
