#include "policy/dispatch_headers.h"
#include "policy/units.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/cli/options/text_file.h"
#include "runtime/cli/options/verb.h"
#include "runtime/cli/output.h"
#include "runtime/client/ports/dispatcher.h"
#include "runtime/host/ports/listen.h"

static const struct flag flags[] = {
    {"listen", 0, "ADDRESS", false, "127.0.0.1:PORT or unix:PATH (required)"},
    {"token-file", 0, "FILE", false, "Holds the bearer token that callers send (required)"},
    {"origin", 0, "URL", true, "An origin whose pages may open WebSockets"},
    {0},
};

static int read_token(const char *path, char out[DISPATCH_TOKEN_SIZE])
{
    scoped_free char *text = userfile_read(path, USERFILE_LIMIT);
    if (!text)
        return -1;
    const char *token = userfile_trim(text), *end = token;
    while (*end > ' ' && *end <= '~')
        end++;
    if (end != token && !*end && text_put(out, DISPATCH_TOKEN_SIZE, "%s", token))
        return 0;
    error_set(ERR_INVALID_FILE, "%s must hold one word of 1 to %d ASCII characters", path,
              DISPATCH_TOKEN_SIZE - 1);
    return fail_hint("Make a token with: (umask 077; head -c 32 /dev/urandom | base64 > FILE)");
}

static int read_origins(const struct args *args, struct dispatch_setup *setup)
{
    if (args_count(args, "origin") > DISPATCH_MAX_ORIGINS)
        return fail(ERR_INVALID_OPTION, "--origin may be given %d times", DISPATCH_MAX_ORIGINS);
    for (size_t i = 0; i < args_count(args, "origin"); i++) {
        scoped_free char *origin = origin_normalise(args_value_at(args, "origin", i));
        if (!origin)
            return fail_context("--origin");
        if (!text_put(setup->origins[i], DISPATCH_ORIGIN_SIZE, "%s", origin))
            return fail(ERR_INVALID_OPTION, "--origin: \"%s\" is too long", origin);
    }
    return 0;
}

static int listen_on(const char *address, char **url)
{
    if (text_after(address, "unix:")) {
        *url = text_copy(address);
        return listen_on_path(text_after(address, "unix:"));
    }
    const char *digits = text_after(address, "127.0.0.1:");
    uint64_t number;
    if (!digits)
        digits = text_after(address, "localhost:");
    if (parse_count(digits ? digits : address, 0, UINT16_MAX, &number) < 0) {
        error_set(ERR_INVALID_OPTION, "--listen: \"%s\" is not 127.0.0.1:PORT or unix:PATH",
                  address);
        return fail_hint("To serve other machines, put your own TLS proxy in front.");
    }
    int port = (int)number, listener = listen_on_loopback(&port);
    *url = text_format("http://127.0.0.1:%d", port);
    return listener;
}

static int dispatch(struct args *args)
{
    const char *address = args_value(args, "listen"), *token_file = args_value(args, "token-file");
    if (!address || !token_file)
        return fail(ERR_USAGE, "dispatch needs --listen ADDRESS and --token-file FILE");
    struct dispatch_setup setup = {0};
    scoped(store_close) struct store store = STORE_INIT;
    if (read_origins(args, &setup) < 0 || read_token(token_file, setup.token) < 0 ||
        store_open(&store, args_value(args, "owner")) < 0)
        return -1;
    scoped_free char *url = NULL;
    scoped_fd listener = listen_on(address, &url);
    if (listener < 0)
        return -1;
    int result = dispatch_host_serve(
        &(struct dispatch_host){.store = &store,
                                .setup = &setup,
                                .listener = listener,
                                .url = url,
                                .announce = args->json ? print_url_as_json : print_url,
                                .inside_port = SERVER_PORT,
                                .until_hangup = -1});
    if (text_after(address, "unix:"))
        unlink(text_after(address, "unix:"));
    return result;
}

const struct verb verb_dispatch = {
    .name = "dispatch",
    .group = GROUP_PROGRAMS,
    .operands = "",
    .summary = "Relay /api/ requests to the servers in spaces",
    .example = "spacerun dispatch --listen 127.0.0.1:7600 --token-file token",
    .flags = {flags},
    .run = dispatch,
};
