-- While its slot migrates, a key that a script deletes cannot be recreated. Access to any missing
-- key of the slot then fails, which detects the migration.
return function(op)
    return not op.flags[NXL_LETTER_CLUSTERED] or
        op.queue_key and redis.pcall("EXISTS", op.queue_key .. "\0") == 0
end
