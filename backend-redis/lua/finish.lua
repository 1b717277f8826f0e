-- Closes every script. The reply is one of:
--   a string           what `main` returned
--   a number           a fault that `main` did not handle; nothing was written
--   {wrote, message}   Redis refused a command. Versions differ in how they wrap a script's own
--                      error, and none says whether a write came before it.

local finished, result = pcall(main)
if finished or type(result) == 'number' then
  return result
end
return { wrote and 1 or 0, type(result) == 'table' and result.err or result }
