/* Parses a byte stream into RESP2 replies, under limits on size and depth.
 *
 * It does not use hiredis, whose unversioned symbols would bind to any copy that the program links,
 * with other struct layouts. */
#ifndef NXL_PROTOCOL_REPLY_READER_H
#define NXL_PROTOCOL_REPLY_READER_H

#include "protocol/reply.h"
#include "util/error.h"

typedef struct nxl_reply_reader nxl_reply_reader;

/* Returns nullptr if out of memory. */
nxl_reply_reader *nxl_reply_reader_create();

/* Accepts nullptr. */
void nxl_reply_reader_free(nxl_reply_reader *reader);

nxl_status nxl_reply_reader_feed(nxl_reply_reader *reader, const char *bytes, size_t length,
                                 nxl_error *error);

/* Sets *reply, which the caller must free, or nullptr if no complete reply has arrived. After a
 * failure the reader must not be used again. */
nxl_status nxl_reply_reader_read_next(nxl_reply_reader *reader, nxl_reply **reply,
                                      nxl_error *error);

#endif
