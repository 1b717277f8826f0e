-- What all meters share. Each file here follows the one of its name in core/src/meter, which gives
-- the reasons. A stored meter is a header, the generation, the end, and its own numbers.

-- Each kind of meter adds two functions, under its code in wire/steps.rs. Both end with the
-- meter's settings.
--
-- Its operation (key, nonce, times, cost, ...) makes the same charge `times` times, or forces it
-- once if `times` is 0. It answers with the meter that it `found`, from which the client works out
-- the outcome with core's own code. After whether it refused, it returns what an id remembers: the
-- limit, the usage that it found, the meter's reset, its generation and the ticket's anchor.
--
-- A corrector (key, generation, anchor, serial, cost, actual, ...) applies a refund, if the meter
-- still holds the ticket's charge. It then returns when the ticket lapses.
--
-- A kind whose late excess is no forced charge adds a late charger, which takes the same.
local correctors, late_chargers = {}, {}

-- The value that `load_meter` last found, or NOTHING.
local found

-- The generation, end and numbers of the meter that is running at `key`, if one is. A value of
-- any other `size` is not sound.
local function load_meter(key, header, layout, size)
  local value = not has_pieces and values[key] or load(key)
  if not value then
    found = NOTHING
    return
  elseif #value == size then
    local INSTANT_LIMIT, MAX = 2 ^ 48, 2 ^ 53 - 1
    -- After a meter's last number comes `scan`'s next position, which passes any check, then nil.
    local its_header, generation, ends, n1, n2, n3, n4, n5, n6 = scan(layout, value)
    if its_header == header and ends < INSTANT_LIMIT and n1 <= MAX and n2 <= MAX
      and (not n3 or n3 <= MAX and (not n6 or n4 <= MAX and n5 <= MAX and n6 <= MAX))
    then
      found = value
      return now < ends and generation, ends, n1, n2, n3, n4, n5, n6
    end
  end
  reject(key, value, header, NOT_THIS_METER)
  found = NOTHING
end

-- Stores a meter of fixed size, or none. Setting a deadline costs as much as the write, so that is
-- spared if it stays. A lone key can afford it, and so gets back a TTL that someone has removed.
local function put_meter(key, value, ends, old_end)
  if value and ends == old_end and key <= last_sole then
    -- Half the price of a SET.
    changes[key], values[key] = '0', value
  else
    put(key, value, (ends ~= old_end or is_lone_key) and ends)
  end
end

local function in_range(count)
  return count <= MAX_COUNT and count or error(OVERFLOW, 0)
end

-- How much of `times` charges of `cost` is taken, or false if not even one is admitted.
local function fitting(limit, used, cost, times)
  local room = limit - used
  if times == 0 then
    return (cost == 0 or in_range(used + cost)) and cost
  elseif cost * times <= room then
    return cost * times
  end
  return cost <= room and room - room % cost
end

-- `count` with a charge's cost replaced by its actual one.
local function corrected(count, cost, actual)
  count = count + (actual - cost)
  return count > 0 and in_range(count) or 0
end
