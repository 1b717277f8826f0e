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

-- Answers for the list that starts at `step`, and returns the step after it.
local function skip_list(step, status, text)
  local terms = input[start + 3 * step]
  local last = input[terms] == HEADING and step + input[terms + 1] or step
  answers[step] = '\254' .. aside({ status, text })
  for nth = step + 1, last do
    answers[nth] = ''
  end
  return last + 1
end

local function undo(heading)
  for entry = journaled, 3, -3 do
    journal[entry - 2][journal[entry - 1]] = journal[entry]
  end
  -- A patch is not in the journal. It is the only change to its key.
  for at = start + 3 * heading + 4, start + 3 * member + 1, 3 do
    if input[at] <= last_sole then
      changes[input[at]] = nil
    end
  end
end

-- Runs the `count` steps under a heading, and returns the step after them. An id's record is
-- `stamp`, which is a header and the list's fingerprint, and then the outcomes.
local function run_members(heading, at, count, dry_run, ttl)
  local input, id, stamp = input, input[at + 1], input[at + 2]
  local record = stamp and values[id] ~= false and load(id)
  if record and deadline_of(id) then
    if type(record) ~= 'string' or #record < #stamp or record:sub(1, 2) ~= stamp:sub(1, 2) then
      reject(id, record, 0x15FC, NOT_AN_ID)
    elseif record:sub(1, #stamp) ~= stamp then
      error(ID_REUSED, 0)
    end
    return skip_list(heading, REPLAYED, record:sub(#stamp + 1))
  end

  local cancelled, outcomes = dry_run, stamp and count > 1 and { stamp }
  undoable, journaled = dry_run or count > 1, 0
  for step = heading + 1, heading + count do
    member, at = step, at + 3
    local terms = input[at]
    local answer, refused, limit, used, reset_at, generation, anchor =
      operations[input[terms]](input[at + 1], input[at + 2], unpack(input, terms + 1, terms + 6))
    answers[step] = answer
    if refused then
      cancelled = true
    elseif stamp then
      local nonce, cost = input[at + 2], input[terms + 2]
      record = limit and admitted(nonce, cost, limit, used, reset_at, generation, anchor) or answer
      if outcomes then
        outcomes[#outcomes + 1] = record
      end
    end
  end
  if cancelled then
    undo(heading)
  end
  answers[heading], member, undoable = '', nil, false
  if stamp and not cancelled then
    put(id, outcomes and table.concat(outcomes) or stamp .. record, now + ttl)
  end
  return heading + count + 1
end

local function run_lists(step)
  local input, answers = input, answers
  while step <= steps do
    local at = start + 3 * step
    local terms = input[at]
    if bytes_left <= 0 then
      step = skip_list(step, PUT_OFF, '')
    elseif input[terms] == HEADING then
      step = run_members(step, at, input[terms + 1], input[terms + 2], input[terms + 3])
    else
      -- With nothing to cancel or remember, a list is its operation.
      local operate = operations[input[terms]]
      local a, b, c, d, e, f = unpack(input, terms + 1, terms + 6)
      repeat
        answers[step] = operate(input[at + 1], input[at + 2], a, b, c, d, e, f)
        step = step + 1
        at = at + 3
      until input[at] ~= terms or bytes_left <= 0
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
    if member then
      undo(step)
    end
    step = skip_list(step, fault, KEYS[input[start + 3 * (member or step) + 1]])
    member, undoable = nil, false
  end
until finished
commit()
local text = pack('<i8', now) .. table.concat(answers)
return asides and { text, asides } or text
