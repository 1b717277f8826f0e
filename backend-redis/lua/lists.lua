-- Closes every script: runs the lists in order, each all or nothing by itself, and commits.
--
-- Each step has an answer, which is empty for a heading. A list that did not run has one in all: a
-- status, and the key of its fault or the outcomes that its id remembers.

local HEADING, PUT_OFF, REPLAYED = 0, -1, -2

-- A step's terms, key and own argument are at `start + 3 * step` in `input`.
local start, steps = input[1] - 3, (#input - input[1] + 1) / 3
local answers = with_room(steps)

-- The step under a heading that is running, if one is.
local member

local function leave_heading(cancelled)
  for entry = cancelled and journaled or 0, 3, -3 do
    journal[entry - 2][journal[entry - 1]] = journal[entry]
  end
  member, undoable, last_direct = nil, false, last_sole
end

-- Answers for the list that starts at `step`.
local function not_run(step, status, text)
  local terms = input[start + 3 * step]
  for nth = 1, input[terms] == HEADING and input[terms + 1] or 0 do
    answers[step + nth] = ''
  end
  return '\254' .. aside({ status, text })
end

-- Runs the `count` steps that follow it. A list of one operation, with nothing to cancel or
-- remember, has no heading. An id's record is `stamp`, which is a header and the list's
-- fingerprint, and then the outcomes.
operations[HEADING] = function(id, stamp, count, dry_run, ttl, _, _, _, heading)
  local record = stamp and values[id] ~= false and load(id)
  if record and deadline_of(id) then
    if type(record) ~= 'string' or #record < #stamp or record:sub(1, 2) ~= stamp:sub(1, 2) then
      reject(id, record, 0x15FC, NOT_AN_ID)
    elseif record:sub(1, #stamp) ~= stamp then
      error(ID_REUSED, 0)
    end
    return not_run(heading, REPLAYED, record:sub(#stamp + 1))
  end

  local input, cancelled, outcomes = input, dry_run, stamp and count > 1 and { stamp }
  undoable, journaled, last_direct = dry_run or count > 1, 0, 0
  for step = heading + 1, heading + count do
    local at = start + 3 * step
    local terms, own = input[at], input[at + 2]
    member = step
    local answer, refused, limit, used, reset_at, generation, anchor =
      operations[input[terms]](input[at + 1], own, unpack(input, terms + 1, terms + 6))
    answers[step], cancelled = answer, cancelled or refused
    if stamp and not cancelled then
      record = limit and admitted(own, input[terms + 2], limit, used, reset_at, generation, anchor)
        or answer
      if outcomes then
        outcomes[#outcomes + 1] = record
      end
    end
  end
  leave_heading(cancelled)
  if stamp and not cancelled then
    put(id, outcomes and table.concat(outcomes) or stamp .. record, now + ttl)
  end
  return ''
end

local function run_lists(first)
  local input, answers, start = input, answers, start
  local terms, operation, a, b, c, d, e, f
  for step = first, steps do
    if not answers[step] then
      local at = start + 3 * step
      if input[at] ~= terms then
        terms = input[at]
        operation, a, b, c, d, e, f = operations[input[terms]], unpack(input, terms + 1, terms + 6)
      end
      answers[step] = bytes_left > 0
        and operation(input[at + 1], input[at + 2], a, b, c, d, e, f, step)
        or not_run(step, PUT_OFF, '')
    end
  end
end

-- A fault ends its list, and the batch goes on from the next.
local step = 1
repeat
  local finished, fault = pcall(run_lists, step)
  if not finished then
    if type(fault) ~= 'number' then
      error(fault, 0)
    end
    while answers[step] do
      step = step + 1
    end
    answers[step] = not_run(step, fault, KEYS[input[start + 3 * (member or step) + 1]])
    leave_heading(member)
  end
until finished
commit()
reply[2] = table.concat(answers)
return reply
