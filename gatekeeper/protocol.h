/*
 * What the supervisor and its two gate processes, the corridor and the window, say to each other.
 *
 * A gate process can only ask for a connection, give one up, and leave notes. The supervisor
 * decides, dials and writes the journal, so a gate process that an agent has taken over gets no
 * socket that policy refuses, and none that goes unrecorded. The supervisor keeps a copy of each
 * socket, and cuts it with shutdown() at its *_END or sooner, whatever the gate process does.
 *
 * A connection has an id, chosen by the gate process and not 0. Its life is
 *
 *     CORRIDOR_OPEN or WINDOW_DIAL  ->  GATE_REFUSED
 *                                   ->  GATE_SOCKET  ->  CORRIDOR_END or WINDOW_END
 *
 * An *_END may come before the answer, and then cancels the request. Messages can cross, so both
 * sides ignore an id or a serial that they no longer know.
 *
 * A gate process waits when the channel is full. The supervisor must never wait: it queues.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "runtime/base/message.h"

#define GATE_HOST_SIZE 256
#define GATE_CODE_SIZE 33
#define GATE_TURN_MS 30000              /* how long a connection waits at a cap */
#define GATE_SECRET_SIZE (2 * 8192 + 1) /* 8192 characters up to U+00FF, in UTF-8 */

enum gate_type {
    /* From the supervisor. The body, then the descriptors. */
    GATE_SOCKET = 0x100, /* gate_socket; a non-blocking byte stream to the destination itself */
    GATE_REFUSED,        /* gate_refused */
    CORRIDOR_SETUP,      /* gate_setup; corridor [, transparent, dns_udp, dns_tcp]. Comes first. */
    CORRIDOR_CUT,        /* gate_id. Sent ahead of the shutdown(); the id is over, with no END. */
    WINDOW_SETUP,        /* gate_setup; the listener [, the host's CAs]. After the first grants. */
    WINDOW_GRANT,        /* gate_id, a serial; its description [, the grant's own CAs] */
    WINDOW_SECRET,       /* window_secret */
    WINDOW_REVOKE,       /* window_revoke */
    WINDOW_ENCRYPT,      /* window_encrypt; a socket from the corridor, and one to the host */
    CORRIDOR_SERVICE,    /* no body; a service's listeners. They end by a shutdown(). */

    /* From the corridor. None has descriptors. */
    CORRIDOR_OPEN = 0x200, /* corridor_open */
    CORRIDOR_END,          /* corridor_end */
    CORRIDOR_NOTE,         /* gate_note */

    /* From the window. None has descriptors. */
    WINDOW_DIAL = 0x300, /* window_dial. The supervisor records this request's `allow`. */
    WINDOW_END,          /* gate_id */
    WINDOW_NOTE,         /* gate_note */
    WINDOW_STALE,        /* gate_id, a serial: the upstream said 401. Always gets WINDOW_SECRET. */
};

struct gate_id {
    uint32_t id;
};

struct gate_setup {
    uint32_t max_connections; /* from the space; the window also holds no more going out */
    uint32_t address;         /* the gatekeeper's own, in host byte order, for the stub resolver */
};

struct gate_socket {
    uint32_t id;
    uint32_t check_server_name; /* for the corridor: port 443 in allowlist mode */
};

/* All that the space may learn of the reason. */
enum gate_verdict {
    VERDICT_REFUSED,     /* 403; for the window "refused destination" */
    VERDICT_BUSY,        /* 503 from the corridor: no slot came free. 502 from the window. */
    VERDICT_UNREACHABLE, /* 502: the dial failed */
    VERDICT_UNRESOLVED,  /* the window only: 502 */
    VERDICT_HTTP_ONLY,   /* the corridor only: the parent proxy takes requests, and no tunnel */
    VERDICT_COUNT,
};

struct gate_refused {
    uint32_t id;
    uint32_t verdict;
};

enum tunnel_kind {
    TUNNEL_CONNECT,
    TUNNEL_TRANSPARENT, /* the name is the one that the stub resolver was asked for */
    TUNNEL_HTTP,        /* one http:// request: deny:not-connect unless name:port is listed */
    TUNNEL_HTTPS,       /* one https:// request: judged as a tunnel, and the window adds TLS */
    TUNNEL_SERVICE,     /* the port is that in the space, and the host is ignored */
    TUNNEL_KIND_COUNT,
};

struct corridor_open {
    uint32_t id;
    uint16_t kind;
    uint16_t port;             /* not 0 */
    char host[GATE_HOST_SIZE]; /* the agent's bytes: perhaps no name, perhaps not UTF-8 */
};

enum tunnel_ending {
    ENDING_CLOSED,       /* nothing to record */
    ENDING_FAILED,       /* failed:<name of error>, for the destination that the supervisor knows */
    ENDING_SNI_MISMATCH, /* deny:sni-mismatch, likewise */
    ENDING_COUNT,
};

struct corridor_end {
    uint32_t id;
    uint16_t ending;
    uint16_t error; /* an errno */
};

enum note_kind {
    /* From both. The supervisor records each at most once a minute. */
    NOTE_TOO_MANY_CONNECTIONS,
    NOTE_UNREADABLE_REQUEST,
    /* From the corridor. */
    NOTE_MALFORMED,
    NOTE_NOT_CONNECT, /* text: the URL's host, or empty */
    NOTE_NOT_A_NAME,  /* text, port: a transparent connection to an address that was never given */
    /* From the window. From NOTE_OUTSIDE_GRANT on, the destination is that of `serial`. */
    NOTE_NO_GRANT,
    NOTE_PATH_WALKS_OUT,
    NOTE_OUTSIDE_GRANT,
    NOTE_REUSED,     /* `allow`, `count` times: requests that went over pooled connections */
    NOTE_FAILED,     /* failed:<text>; the text is 1 to 32 of A-Z a-z 0-9 _ */
    NOTE_TLS_FAILED, /* the same, but `serial` is the id of a WINDOW_ENCRYPT */
    NOTE_HTTP2,      /* it has no destination */
    NOTE_KIND_COUNT,
};

#define NOTE_MAX_COUNT 4096

struct gate_note {
    uint16_t kind;
    uint16_t port;
    uint32_t serial;
    uint32_t count; /* 1 to NOTE_MAX_COUNT */
    char text[GATE_HOST_SIZE];
};

/*
 * A serial, never 0 and never used again, names one version of a grant. A WINDOW_GRANT replaces any
 * grant with the same id for new requests; those under way go on. Its description can outgrow a
 * message, so it is a memfd. It holds the JSON of policy/grant.h, with "rotates": true when a 401
 * is worth a WINDOW_STALE.
 *
 * CA descriptors are PEM files, read with pread() at the first TLS connection. A grant that needs
 * access is not sent.
 */

struct window_dial {
    uint32_t id;
    uint32_t serial;
};

/* After a rotation, and as the answer to WINDOW_STALE. It may end at the NUL. */
struct window_secret {
    uint32_t serial;
    char value[GATE_SECRET_SIZE]; /* the JSON's "secret", with its NUL; empty for "no change" */
};

/* Carries bytes between its two sockets, as a TLS client on the second. It involves no grant. */
struct window_encrypt {
    uint32_t id; /* the corridor's */
    char host[GATE_HOST_SIZE];
};

/* Ends every version of the grant. The supervisor refuses their serials from now on. */
struct window_revoke {
    char id[68];
};

/* Room for any message from a gate process. */
union gate_request {
    struct gate_id id;
    struct corridor_open open;
    struct corridor_end end;
    struct window_dial dial;
    struct gate_note note;
};

enum gate_role {
    ROLE_CORRIDOR,
    ROLE_WINDOW,
};

/*
 * True when this process may send this type, the length is exact, there is no descriptor, every
 * number is in its range and every text ends in a NUL. Anything else breaks the protocol.
 */
bool gate_request_valid(enum gate_role from, const struct message *message,
                        const union gate_request *body);
