"""The arithmetic of `rules.py` and `accounts.roll` in Lua, so that Redis runs each write atomically.

Every script takes the five shared keys, then the accounts' keys, and one JSON argument. Lua's numbers are exact up to
2^53, which is nine million dollars in one account.
"""

from budgets.ledger.accounts import MINUTE
from budgets.ledger.records import EXPIRED
from budgets.ledger.rules import PACED_OUTPUT
from budgets.storage.redis import Script

SHARED_KEYS = ("holds", "expiries", "receipts", "estimates", "estimate_times")

_COMMON = (
    f"local MINUTE, PACED_OUTPUT, EXPIRED = {MINUTE}, {PACED_OUTPUT}, '{EXPIRED}'"
    """
local holds, expiries, receipts, estimates, estimate_times = unpack(KEYS, 1, 5)
local input = cjson.decode(ARGV[1])
local now = input.now
local DOLLAR_LIMITS = {'usd', 'day_usd', 'month_usd'}
local missing_is_zero = {__index = function() return 0 end}

local function whole(number) return string.format('%d', number) end  -- cjson would keep only 14 digits
local function nano_ceiling(pico) return math.ceil(pico / 1000) end

local function load(index)
  return setmetatable(cjson.decode(redis.call('GET', KEYS[5 + index]) or '{}'), missing_is_zero)
end

local function exact_json(account)
  local json = cjson.encode(account)
  if not json:find('e+', 1, true) then return json end
  local fields = {}
  for field, value in pairs(account) do fields[#fields + 1] = cjson.encode(field) .. ':' .. whole(value) end
  return '{' .. table.concat(fields, ',') .. '}'
end

local function save(index, account)
  local json = exact_json(account)
  redis.call('SET', KEYS[5 + index], json, 'PX', whole(input.lifetimes[index]))
  return json
end

local function roll(account)
  if input.day > account.day then account.day, account.day_usd = input.day, 0 end
  if input.month > account.month then account.month, account.month_usd = input.month, 0 end
  local age = now - account.minute
  if age >= MINUTE then
    local adjacent = age < 2 * MINUTE
    account.minute = adjacent and account.minute + MINUTE or now
    account.last_calls = adjacent and account.minute_calls or 0
    account.last_tokens = adjacent and account.minute_tokens or 0
    account.minute_calls, account.minute_tokens = 0, 0
  end
  return account
end

local function add(account, field, amount)
  local total = account[field] + amount
  account[field] = total > 0 and total or 0
end

local function add_held(hold, accounts, sign)
  local tokens = hold.tokens
  for _, account in ipairs(accounts) do
    add(account, 'held_usd', sign * hold.usd)
    add(account, 'held_tokens', sign * tokens)
    add(account, 'in_flight', sign)
    tokens = hold.likely_input_tokens + math.min(hold.output, PACED_OUTPUT)
  end
end

local function add_step(hold, accounts, sign)
  for _, account in ipairs(accounts) do add(account, 'calls', sign * hold.step) end
  for counter, increase in pairs(hold.counts) do add(accounts[1], 'count:' .. counter, sign * increase) end
end
"""
)

# Replies with the sizes of the hold (empty if refused) and the accounts as they were, from which Python words a denial.
RESERVE = Script(
    _COMMON
    + """
local claim, hold = input.claim, input.hold
if redis.call('ZSCORE', receipts, hold.id) then return {'', '[]'} end  -- a frozen server woke up after the settlement

local function run_refuses(run, limits)
  if run.stopped > 0 and (claim.step or claim.closing ~= run.stopped) then return true end
  if claim.closing > 0 or not claim.step then return false end
  if limits.iterations and run.calls >= limits.iterations then return true end
  if limits.repeats and run.same_replies > limits.repeats then return true end
  local elapsed = now - (rawget(run, 'started') or now) - run.excused
  if limits.seconds and elapsed > limits.seconds * 1000 then return true end
  for counter, count in pairs(claim.counts) do
    if run['count:' .. counter] + count[1] > count[2] then return true end
  end
  return false
end

local function granted(account)
  local total = 0
  for field, amount in pairs(account) do
    if field:sub(1, 6) == 'grant:' and tonumber(field:sub(7)) > now then total = total + amount end
  end
  return total
end

local function fit(limit, allowed, account, is_run)
  local fixed, rate, held, spare = claim.input_tokens, 1000, account.held_tokens, claim.spare_tokens
  if limit ~= 'tokens' then
    allowed = allowed + granted(account)
    fixed, rate = nano_ceiling(claim.input_tokens * claim.input_rate), claim.output_rate
    held, spare = account.held_usd, claim.spare_usd
  end
  local room = allowed - account[limit] - held - fixed - (is_run and spare or 0)
  if nano_ceiling(claim.max_output * rate) <= room then return claim.max_output end
  if nano_ceiling(claim.min_output * rate) <= room then
    return math.max(claim.min_output, math.floor(room * 500 / rate))
  end
end

local function last_minute(account, unit)
  local overlap = MINUTE - math.max(0, now - account.minute)
  return account['minute_' .. unit] + math.floor(account['last_' .. unit] * overlap / MINUTE)
end

local function too_fast(account, limits)
  return (limits.in_flight and account.in_flight >= limits.in_flight)
    or (claim.paced and limits.calls_per_minute and last_minute(account, 'calls') >= limits.calls_per_minute)
    or (limits.tokens_per_minute
      and last_minute(account, 'tokens') + account.held_tokens + claim.likely_input_tokens > limits.tokens_per_minute)
end

local function judge(accounts)
  if run_refuses(accounts[1], claim.accounts[hold.accounts[1]]) then return nil end
  local output = claim.max_output
  for index, account in ipairs(accounts) do
    local limits = claim.accounts[hold.accounts[index]]
    for _, limit in ipairs({'usd', 'day_usd', 'month_usd', 'tokens'}) do
      if limits[limit] then
        local fitted = fit(limit, limits[limit], account, index == 1)
        if not fitted then return nil end
        output = math.min(output, fitted)
      end
    end
    if too_fast(account, limits) then return nil end
  end
  return output
end

local accounts, before = {}, {}
for index = 1, #hold.accounts do
  before[index] = redis.call('GET', KEYS[5 + index]) or '{}'
  accounts[index] = roll(setmetatable(cjson.decode(before[index]), missing_is_zero))
end
before = '[' .. table.concat(before, ',') .. ']'

local output = judge(accounts) or (not claim.enforce and claim.min_output)
if not output then return {'', before} end

hold.output, hold.tokens = output, claim.input_tokens + output
hold.usd = nano_ceiling(claim.input_tokens * claim.input_rate) + nano_ceiling(output * claim.output_rate)
add_held(hold, accounts, 1)
add_step(hold, accounts, 1)
if hold.closing > 0 then accounts[1].stopped = hold.closing end
for index, account in ipairs(accounts) do
  account.started = rawget(account, 'started') or hold.started
  if claim.paced then add(account, 'minute_calls', 1) end
  save(index, account)
end
local sizes = string.format('{"output":%d,"usd":%d,"tokens":%d}', hold.output, hold.usd, hold.tokens)
redis.call('HSET', holds, hold.id, '[' .. ARGV[2] .. ',' .. sizes .. ']')
redis.call('ZADD', expiries, whole(now + hold.lifetime), hold.id)
return {sizes, before}
"""
)

SETTLE = Script(
    _COMMON
    + """
local hold, bill = input.hold, input.bill
local free = bill.usd == 0 and bill.tokens == 0

local function add_bill(accounts, usd, tokens, estimated)
  for _, account in ipairs(accounts) do
    for _, field in ipairs(DOLLAR_LIMITS) do add(account, field, usd) end
    add(account, 'tokens', tokens)
    add(account, 'minute_tokens', tokens)
    if estimated then add(account, 'estimated_usd', usd) end
  end
end

local held, guess = redis.call('HGET', holds, hold.id), nil
if held then
  for size, value in pairs(cjson.decode(held)[2]) do hold[size] = value end
  redis.call('HDEL', holds, hold.id)
  redis.call('ZREM', expiries, hold.id)
elseif bill.estimate ~= EXPIRED then
  local estimate = cjson.decode(redis.call('HGET', estimates, hold.id) or '{}')
  if estimate.reason == EXPIRED then
    guess = estimate
    redis.call('HDEL', estimates, hold.id)
    redis.call('ZREM', estimate_times, hold.id)
  end
end
local first_unrecorded = not input.recorded and redis.call('ZADD', receipts, 'NX', whole(now), hold.id) == 1
if not (held or guess or (first_unrecorded and not free)) then return '[]' end

local accounts = {}
for index = 1, #hold.accounts do accounts[index] = roll(load(index)) end
local run = accounts[1]
if held then add_held(hold, accounts, -1) elseif guess then add_bill(accounts, -guess.usd, -guess.tokens, true) end
if not (held or guess) then
  add_step(hold, accounts, 1)
elseif free then
  add_step(hold, accounts, -1)
  if hold.closing > 0 and hold.step > 0 and run.stopped == hold.closing then run.stopped = 0 end
end
add_bill(accounts, bill.usd, bill.tokens, bill.estimate ~= '')
if bill.reply > 0 then
  run.same_replies, run.reply = run.reply == bill.reply and run.same_replies + 1 or 1, bill.reply
end
if bill.estimate ~= '' then
  redis.call('HSET', estimates, hold.id, ARGV[2])
  redis.call('ZADD', estimate_times, whole(now), hold.id)
end
for index, account in ipairs(accounts) do accounts[index] = save(index, account) end
return '[' .. table.concat(accounts, ',') .. ']'
"""
)

SWAP = Script(
    _COMMON
    + """
local account = load(1)
for field, value in pairs(input.expected) do
  if account[field] ~= value then return 0 end
end
for field, value in pairs(input.changes) do account[field] = value ~= 0 and value or nil end
save(1, account)
return 1
"""
)

SWEEP = Script(
    _COMMON
    + """
redis.call('ZREMRANGEBYSCORE', receipts, '-inf', '(' .. whole(now - input.receipt_lifetime))
local surplus = math.min(redis.call('ZCARD', estimate_times) - input.kept_estimates, 5000)
if surplus > 0 then
  redis.call('HDEL', estimates, unpack(redis.call('ZRANGE', estimate_times, 0, surplus - 1)))
  redis.call('ZREMRANGEBYRANK', estimate_times, 0, surplus - 1)
end
"""
)
