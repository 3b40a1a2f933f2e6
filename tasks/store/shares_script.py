"""The rules of shares.py, in Lua. Redis runs a script alone, so the accounts are true however many processes write.

It counts some keys against one client's share, all of them or none, and gives "done" or what stood in the way.
"""

SCRIPT = """
local UNFINISHED, ARRIVING = unpack(KEYS) -- each unfinished job's client; this client's jobs that are being submitted
local client, job, purpose = unpack(ARGV, 1, 3)
local lifetime, capacity = tonumber(ARGV[4]), tonumber(ARGV[5])
local wanted = cjson.decode(ARGV[6]) -- bytes by key; -1 for one that must be there already

local LEAST_BYTES = 4096 -- so that small things are not free
local SECONDS_PER_BYTE = 10 / 2 ^ 20 -- a large key counts as older, so that one model goes before many small results

local PREFIX = "lowerlab:shares:"
local DEADLINES = PREFIX .. "deadlines" -- "KEY CLIENT" by when that client's hold on the key ends
local SIZES, HOLDERS = PREFIX .. "sizes", PREFIX .. "holders" -- for each key, its bytes and how many clients hold it
local USED, TOTAL = PREFIX .. "used", PREFIX .. "total" -- bytes of each client, and of all with each key counted once
local HELD = PREFIX .. "held:" -- a client's keys, the first to go first

local clock = redis.call("TIME")
local now = clock[1] + clock[2] / 1e6

-- The set of a job's keys. events.py removes it when the job ends.
local function needs(job_id)
    return "lowerlab:job:" .. job_id .. ":needs"
end

local function number(hash, field)
    return tonumber(redis.call("HGET", hash, field) or 0)
end

local function subtract(hash, field, amount)
    local left = redis.call("HINCRBY", hash, field, -amount)
    if left == 0 then
        redis.call("HDEL", hash, field)
    end
    return left
end

-- True if nobody holds the key now.
local function release(key, holder)
    local size = number(SIZES, key)
    redis.call("ZREM", DEADLINES, key .. " " .. holder)
    if redis.call("ZREM", HELD .. holder, key) == 0 then
        return false
    end
    subtract(USED, holder, size)
    if subtract(HOLDERS, key, 1) > 0 then
        return false
    end
    redis.call("HDEL", SIZES, key)
    redis.call("DECRBY", TOTAL, size)
    return true
end

local function remove(key)
    redis.call("UNLINK", key, key .. ":draft")
end

-- Those of the client's keys that its unfinished jobs need, and those that are asked for now.
local function needed_keys()
    local jobs, unfinished = redis.call("SMEMBERS", ARRIVING), redis.call("HGETALL", UNFINISHED)
    for i = 1, #unfinished, 2 do
        if unfinished[i + 1] == client then
            table.insert(jobs, unfinished[i])
        end
    end
    local needed = {}
    for _, each in ipairs(jobs) do
        for _, key in ipairs(redis.call("SMEMBERS", needs(each))) do
            if redis.call("ZSCORE", HELD .. client, key) then
                needed[key] = number(SIZES, key)
            end
        end
    end
    for key, size in pairs(wanted) do
        needed[key] = size
    end
    return needed
end

if purpose == "discard" then
    for key in pairs(wanted) do
        release(key, client)
        remove(key)
    end
    return "done"
end

for _, hold in ipairs(redis.call("ZRANGEBYSCORE", DEADLINES, "-inf", now)) do
    local key, holder = string.match(hold, "^(%S+) (.*)$")
    if release(key, holder) and not string.find(key, "^lowerlab:job:") then -- a job's events set its keys' lifetime
        remove(key)
    end
end

local own, free = number(USED, client), capacity - tonumber(redis.call("GET", TOTAL) or 0)
local own_before, free_before = own, free
for key, size in pairs(wanted) do
    if size < 0 and redis.call("EXISTS", key) == 0 then
        return "gone"
    elseif redis.call("HEXISTS", SIZES, key) == 1 then
        wanted[key] = number(SIZES, key)
    else
        wanted[key] = math.max(size < 0 and redis.call("STRLEN", key) or size, LEAST_BYTES)
        free = free - wanted[key]
    end
    if not redis.call("ZSCORE", HELD .. client, key) then
        own = own + wanted[key]
    end
end

-- A client that others have since crowded may keep as much as it has.
local function fits()
    return (own <= capacity / 2 and own <= 3 * free) or (own <= own_before and free >= free_before)
end

if own > capacity / 4 or not fits() then
    local needed, needed_bytes = needed_keys(), 0
    for _, size in pairs(needed) do
        needed_bytes = needed_bytes + size
    end
    if purpose == "submission" and needed_bytes > capacity / 4 then
        return "share"
    end
    -- Nothing goes until it is known that enough can.
    local going, place = {}, 0
    while not fits() do
        local key = redis.call("ZRANGE", HELD .. client, place, place)[1]
        if not key and purpose == "fault" then
            break
        elseif not key then
            return own > capacity / 2 and "share" or "store"
        elseif not needed[key] then
            table.insert(going, key)
            own = own - number(SIZES, key)
            free = free + (number(HOLDERS, key) == 1 and number(SIZES, key) or 0)
        end
        place = place + 1
    end
    for _, key in ipairs(going) do
        if release(key, client) then
            remove(key)
        end
    end
end

for key, size in pairs(wanted) do
    if redis.call("ZADD", HELD .. client, string.format("%.6f", now - size * SECONDS_PER_BYTE), key) == 1 then
        redis.call("HINCRBY", USED, client, size)
        if redis.call("HINCRBY", HOLDERS, key, 1) == 1 then
            redis.call("HSET", SIZES, key, size)
            redis.call("INCRBY", TOTAL, size)
        end
    end
    redis.call("ZADD", DEADLINES, string.format("%.6f", now + lifetime), key .. " " .. client)
    redis.call("EXPIRE", key, lifetime)
    redis.call("SADD", needs(job), key)
end
redis.call("EXPIRE", needs(job), lifetime)
return "done"
"""
