-- Operation ids. The record is a header, the list's fingerprint, and its packed outcomes.

local ID_HEADER = '\252\21'

-- The outcomes that the id at `key` remembers, if the store knows it.
local function recall(key, fingerprint)
  local value = load(key, NOT_AN_ID)
  if not value then
    return
  elseif #value < 18 or string.sub(value, 1, 2) ~= ID_HEADER then
    reject(value, 0x15FC, NOT_AN_ID)
  elseif string.sub(value, 3, 18) ~= fingerprint then
    error(ID_REUSED, 0)
  end
  return string.sub(value, 19)
end

local function remember(key, ttl, fingerprint, outcomes)
  put(key, ID_HEADER .. fingerprint .. outcomes, now + ttl)
end
