/* Constants that C and the server-side Lua share. cmake/embed-lua.cmake reads each line of the form
 * `constexpr TYPE NXL_NAME = VALUE;` and substitutes VALUE for NXL_NAME in the scripts, so VALUE
 * must be a decimal integer or a character literal. */
#ifndef NXL_PROTOCOL_CONSTANTS_H
#define NXL_PROTOCOL_CONSTANTS_H

#include <stdint.h>

/* Zero-based offsets and lengths of the fields of an owner id; see owner_id.h. */
constexpr int NXL_FENCE_OFFSET = 4;
constexpr int NXL_FENCE_DIGITS = 16;
constexpr int NXL_NONCE_OFFSET = 21;
constexpr int NXL_NONCE_LENGTH = 32;
constexpr int NXL_MODE_OFFSET = 54;

/* The first character of an owner id's mode field. */
constexpr char NXL_MODE_EXCLUSIVE = 'x';
constexpr char NXL_MODE_SHARED = 's';
constexpr char NXL_MODE_PERMIT = 'p';
constexpr char NXL_MODE_ONCE = 'o';
constexpr char NXL_MODE_DONE = 'd';

/* The attributes of an owner id. */
constexpr char NXL_ATTRIBUTE_PROGRAM = 'P';
constexpr char NXL_ATTRIBUTE_LEASE = 'L';    /* of a ticket, in milliseconds */
constexpr char NXL_ATTRIBUTE_RETAINER = 'R'; /* the id of the client to send recalls to */

/* The outcome of a run in history.lua, and how many runs it keeps. */
constexpr char NXL_RUN_RUNNING = 'r';
constexpr char NXL_RUN_SUCCEEDED = 's';
constexpr char NXL_RUN_FAILED = 'f';
constexpr char NXL_RUN_LOST = 'l';
constexpr int NXL_MAX_RUN_COUNT = 100;

/* Opcodes of lock.lua. A lower-case opcode marks a request that a fast path may serve. */
constexpr char NXL_OPCODE_ACQUIRE = 'A';
constexpr char NXL_OPCODE_EXTEND = 'E';
constexpr char NXL_OPCODE_RELEASE = 'R';
constexpr char NXL_OPCODE_COMMIT = 'C';
constexpr char NXL_OPCODE_FAST_ACQUIRE = 'a';
constexpr char NXL_OPCODE_FAST_EXTEND = 'e';
constexpr char NXL_OPCODE_FAST_RELEASE = 'r';
constexpr char NXL_OPCODE_FAST_ACQUIRE_SHARED = 'j';
constexpr char NXL_OPCODE_FAST_RELEASE_SHARED = 'l';
constexpr char NXL_OPCODE_FAST_ONCE = 'o';

/* The kinds of uniform batch; see lua/fast/uniform_batch.lua. */
constexpr char NXL_UNIFORM_ACQUIRE = 'S';
constexpr char NXL_UNIFORM_ACQUIRE_BY_MSETEX = 'M';
constexpr char NXL_UNIFORM_RELEASE = 'D';
constexpr char NXL_UNIFORM_EXTEND = 'P';
constexpr char NXL_UNIFORM_SCATTERED = 'X';

/* The letter that follows the opcode for each nxl_lock_flag; see lock_request.h. */
constexpr char NXL_LETTER_ENQUEUE = 'q';
constexpr char NXL_LETTER_RESERVE_FENCES = 'v';
constexpr char NXL_LETTER_SET_MISSING_TTL = 'l';
constexpr char NXL_LETTER_MATCH_BY_NONCE = 'n';
constexpr char NXL_LETTER_REWRITE = 'd';
constexpr char NXL_LETTER_RETRY = 'a';
constexpr char NXL_LETTER_SUBSCRIBED = 'h';
constexpr char NXL_LETTER_TICKET = 'k';
constexpr char NXL_LETTER_DURABLE = 'u';
constexpr char NXL_LETTER_RECOVER = 'r';
constexpr char NXL_LETTER_REPAIR = 's';
constexpr char NXL_LETTER_TICK = 't';
constexpr char NXL_LETTER_FORCE_WRITE = 'w';
constexpr char NXL_LETTER_CLUSTERED = 'c';
constexpr char NXL_LETTER_YIELD_WINDOWS = 'o';
constexpr char NXL_LETTER_MIGRATING = 'm';
constexpr char NXL_LETTER_GROUP = 'g';
constexpr char NXL_LETTER_RETAIN = 'i';
constexpr char NXL_LETTER_FORCE_RESTORE = 'f';

/* Result codes of lock.lua. */
constexpr int NXL_RESULT_REWRITE_DEFERRED = -2;
constexpr int NXL_RESULT_REVOKED = -1;
constexpr int NXL_RESULT_NOT_HELD = 0;
constexpr int NXL_RESULT_OK = 1;
constexpr int NXL_RESULT_GRANTED = 2;
constexpr int NXL_RESULT_BUSY = 3;
constexpr int NXL_RESULT_CONFLICT = 4;
constexpr int NXL_RESULT_DELAYED = 5;
constexpr int NXL_RESULT_EVICTABLE = 6;
constexpr int NXL_RESULT_MISSING = 7;

/* The state of an epoch; see lua/epoch/epoch.lua. Only the first grants. */
constexpr int NXL_EPOCH_GRANTING = 0;
constexpr int NXL_EPOCH_DELAYED = 1;
constexpr int NXL_EPOCH_AWAITING_REPLICAS = 2;
constexpr int NXL_EPOCH_SUSPECT = 3;
constexpr int NXL_EPOCH_IMPORTING = 4; /* applies only to the slot of the request */

/* What the epoch check needs from the client; see connection/epoch_evidence.h. */
constexpr int NXL_EVIDENCE_NONE = 0;
constexpr int NXL_EVIDENCE_PEERS = 1;
constexpr int NXL_EVIDENCE_SCRIPT_CACHE = 2;
constexpr int NXL_EVIDENCE_REPLICAS = 3;

/* How long a primary may take to notice that a replica has closed its link. */
constexpr int64_t NXL_REPLICA_PROBE_US = 5000;

/* An epoch id that no server has. */
constexpr uint32_t NXL_UNKNOWN_EARLIER_EPOCH = 1;

/* How long a successful epoch check is cached on the server. At most the smallest restart_wait. */
constexpr int64_t NXL_EPOCH_CACHE_US = 100000;

constexpr char NXL_TOPOLOGY_CODE_SINGLE = 'p';
constexpr char NXL_TOPOLOGY_CODE_SENTINEL = 's';
constexpr char NXL_TOPOLOGY_CODE_CLUSTER = 'c';
constexpr char NXL_TOPOLOGY_CODE_QUORUM = 'q';

/* The use of the holder index. It drains after the server has stopped evicting, is on if the policy
 * is volatile-* or unknown, and is itself evictable under allkeys-*. */
constexpr int NXL_INDEX_OFF = 0;
constexpr int NXL_INDEX_DRAINING = 1;
constexpr int NXL_INDEX_ON = 2;
constexpr int NXL_INDEX_EVICTABLE = 3;

/* Above the queue score of any waiter. */
constexpr int64_t NXL_TICKET_MARKER_SCORE = 9000000000000000;
constexpr int NXL_QUEUE_ENTRY_TTL_MS = 3000;

/* How many waiters or holders of one lock a batch reads to find a nonce. */
constexpr int NXL_MAX_SEARCH_COUNT = 2048;

/* How many holders of one lock a script revokes, or restores from the holder index. */
constexpr int NXL_HOLDER_PAGE_SIZE = 200;

/* Equal to NXL_LEASE_MAX_MS. */
constexpr int64_t NXL_MAX_LEASE_MS = 2592000000;

/* The TTL of a fence counter. */
constexpr int NXL_COUNTER_TTL_SECONDS = 86400;

/* How far reserved fences may be ahead of the server's clock. */
constexpr int64_t NXL_MAX_FENCE_LEAD_US = 100000;

/* Result codes of the scripts that store values. */
constexpr int NXL_VALUES_EVICTABLE = -3;
constexpr int NXL_VALUES_TOO_LARGE = -2;
constexpr int NXL_VALUES_WRONG_TYPE = -1;
constexpr int NXL_VALUES_REJECTED = 0;
constexpr int NXL_VALUES_DONE = 1;

/* Result codes of revoke.lua. */
constexpr int NXL_REVOKE_DONE = 0;
constexpr int NXL_REVOKE_IS_FOREIGN = 1;
constexpr int NXL_REVOKE_IS_DONE_MARKER = 2;
constexpr int NXL_REVOKE_NEVER_EXPIRES = 3;
constexpr int NXL_REVOKE_EXPIRES = 4;
constexpr int NXL_REVOKE_HAS_OTHER_HOLDERS = 5;
constexpr int NXL_REVOKE_IS_DATA = 6;

/* The role of a participant in a lock's description. */
constexpr int NXL_ROLE_HOLDER = 0;
constexpr int NXL_ROLE_FOREIGN_HOLDER = 1;
constexpr int NXL_ROLE_WAITER = 2;

/* A queue that is shared with polling clients alternates between these two windows. */
constexpr int64_t NXL_GRANT_WINDOW_US = 700000;
constexpr int64_t NXL_YIELD_WINDOW_US = 300000;

/* A periodic `once` of a day or more follows its schedule; see lua/general/schedule.lua. */
constexpr int64_t NXL_MIN_ANCHORED_PERIOD_MS = 86400000;

/* How long a request can outlive its connection: the maximum lifetime of a TCP segment. */
constexpr int64_t NXL_MAX_REQUEST_LIFETIME_SECONDS = 120;

/* Equal to NXL_VALUE_MAX. */
constexpr int NXL_MAX_VALUE_BYTES = 16777216;

#endif
