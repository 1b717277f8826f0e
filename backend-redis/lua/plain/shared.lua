-- What the operations on plain values and on hashes share.

-- On 6.2, a key that ends while the script runs has no exact deadline. So all are read first, and
-- the batch's instant is taken after them.
if not has_pexpiretime then
  for key = 1, #KEYS do
    deadline_of(key)
  end
  now = clock()
end

-- An expiry that is positive is a TTL. Otherwise it is never if 0, or an instant as -1 - instant.
local function fixed_deadline(expiry)
  return expiry == 0 and NEVER or -1 - expiry > now and -1 - expiry or error(PAST_EXPIRY, 0)
end

-- The deadline to set on a key that has `deadline`, if any: it takes `asked` only if it has none.
local function gained(deadline, asked)
  return (not deadline or deadline == NEVER) and deadline ~= asked and asked
end

local find = string.find

-- The counter in `value` plus `by`. Only canonical decimal text is a counter; Lua's own conversion
-- accepts far more.
local function add_to_counter(value, by)
  local size = #value
  local number = size > 0 and size <= 17 and (find(value, '^%-?[1-9]%d*$') or value == '0')
    and value + 0
  if not number or number >= 2 ^ 53 or number <= -2 ^ 53 then
    error(type(value) == 'string' and NOT_A_COUNTER or NOT_A_VALUE, 0)
  end
  number = number + by
  if number >= 2 ^ 53 or number <= -2 ^ 53 then
    error(OVERFLOW, 0)
  end
  return number
end
