/* A loopback server that answers HELLO like Redis, and every other request with fixed bytes. */
#ifndef TEST_MOCK_SERVER_H
#define TEST_MOCK_SERVER_H

typedef struct mock_reply {
    const char *prefix;
    const char *filler;      /* if not null, repeated after `prefix` until the client closes */
    bool replaces_handshake; /* HELLO gets this reply too */
} mock_reply;

/* Returns the server's URL, whose timeout exceeds the test timeout. The server handles one
 * connection at a time. */
const char *start_mock_server(mock_reply reply);

#endif
