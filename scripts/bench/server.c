/* A trivial MCP server, so that a benchmark measures the runner. `echo` returns its text; `big` returns `bytes` bytes.
   It speaks on stdio, or with the argument `http` on a free loopback port, which it prints.
   With `described`, `echo` has a description and a schema. With `model`, it is an instant model on such a port. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int is_described, is_model;

/* What follows a key and its colon. */
static const char *after(const char *line, const char *key) {
    const char *found = strstr(line, key);
    return found ? found + strlen(key) + strspn(found + strlen(key), " :") : NULL;
}

static void call(const char *line, FILE *out) {
    static char filler[1 << 16];
    const char *text = after(line, "\"text\""), *bytes = after(line, "\"bytes\"");
    fputs("\"result\":{\"content\":[{\"type\":\"text\",\"text\":\"", out);
    if (bytes) {
        memset(filler, 'x', sizeof filler);
        for (long left = atol(bytes); left > 0; left -= sizeof filler)
            fwrite(filler, 1, (size_t)left < sizeof filler ? (size_t)left : sizeof filler, out);
    } else if (text) {
        /* Up to the first quote that is not escaped. */
        for (text++; *text && *text != '"'; text++) {
            if (*text == '\\') putc_unlocked(*text++, out);
            putc_unlocked(*text, out);
        }
    }
    fputs("\"}]}", out);
}

/* Writes nothing for a notification. */
static void answer(const char *line, FILE *out) {
    const char *id = after(line, "\"id\"");
    if (!id) return;
    fprintf(out, "{\"jsonrpc\":\"2.0\",\"id\":%.*s,", (int)strcspn(id, ",}"), id);
    if (strstr(line, "\"tools/call\""))
        call(line, out);
    else if (strstr(line, "\"initialize\""))
        fputs("\"result\":{\"protocolVersion\":\"2025-06-18\",\"capabilities\":{\"tools\":{}},"
              "\"serverInfo\":{\"name\":\"bench\",\"version\":\"1\"}}", out);
    else if (strstr(line, "\"tools/list\"") && is_described)
        fputs("\"result\":{\"tools\":[{\"name\":\"echo\",\"description\":\"Returns its text.\",\"inputSchema\":{\"type\":"
              "\"object\",\"properties\":{\"text\":{\"type\":\"string\",\"description\":\"Any text.\"}}}}]}", out);
    else if (strstr(line, "\"tools/list\""))
        fputs("\"result\":{\"tools\":[{\"name\":\"echo\",\"inputSchema\":{\"type\":\"object\"}}]}", out);
    else
        fputs("\"error\":{\"code\":-32601,\"message\":\"Method not found\"}", out);
    fputs("}\n", out);
    fflush(out);
}

/* A chat completion: a call of `echo` until the history has five results, and then an answer. */
static void complete(const char *request, FILE *out) {
    int results = 0;
    for (const char *at = request; (at = strstr(at, "\"tool_call_id\"")); at++) results++;
    fputs("{\"id\":\"c\",\"object\":\"chat.completion\",\"created\":1,\"model\":\"instant\",\"choices\":[{\"index\":0,", out);
    if (results < 5)
        fprintf(out, "\"finish_reason\":\"tool_calls\",\"message\":{\"role\":\"assistant\",\"content\":null,\"tool_calls\":[{\"id\":"
                     "\"call_%d\",\"type\":\"function\",\"function\":{\"name\":\"echo\",\"arguments\":\"{\\\"text\\\":\\\"hello\\\"}\"}}]}",
                results);
    else
        fputs("\"finish_reason\":\"stop\",\"message\":{\"role\":\"assistant\",\"content\":\"done\"}", out);
    fputs("}],\"usage\":{\"prompt_tokens\":100,\"completion_tokens\":10,\"total_tokens\":110}}", out);
}

static void serve_connection(int connection) {
    static char header[4096], body[1 << 16], reply[1 << 16];
    FILE *in = fdopen(connection, "r");
    while (fgets(header, sizeof header, in)) {
        int is_post = strncmp(header, "POST", 4) == 0;
        size_t length = 0;
        while (fgets(header, sizeof header, in) && header[0] != '\r')
            if (strncasecmp(header, "content-length:", 15) == 0) length = atol(header + 15);
        if (length >= sizeof body || fread(body, 1, length, in) != length) return;
        body[length] = reply[0] = '\0';
        FILE *out = fmemopen(reply, sizeof reply, "w");
        (is_model ? complete : answer)(body, out);
        fclose(out);
        const char *status = !is_post ? "405 Method Not Allowed" : reply[0] ? "200 OK" : "202 Accepted";
        dprintf(connection, "HTTP/1.1 %s\r\nContent-Type: application/json\r\nContent-Length: %zu\r\n\r\n%s", status,
                strlen(reply), reply);
    }
}

static int serve_http(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0), on = 1;
    setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    if (bind(listener, (struct sockaddr *)&address, size) || listen(listener, 64)) return 1;
    getsockname(listener, (struct sockaddr *)&address, &size);
    printf("%d\n", ntohs(address.sin_port));
    fflush(stdout);
    signal(SIGCHLD, SIG_IGN);
    for (int connection; (connection = accept(listener, NULL, NULL)) >= 0; close(connection)) {
        if (fork() == 0) {
            serve_connection(connection);
            return 0;
        }
    }
    return 1;
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    is_described = strcmp(mode, "described") == 0;
    is_model = strcmp(mode, "model") == 0;
    if (is_model || strcmp(mode, "http") == 0) return serve_http();
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, stdin) > 0) answer(line, stdout);
    return 0;
}
