//! Exact rate limits, prepaid quotas, duplicate suppression and call statistics on Redis, sled or memory.
