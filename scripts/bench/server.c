/* A trivial MCP server, so that a benchmark measures the runner. `echo` returns its text; `big` returns `bytes` bytes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* What follows a key and its colon. */
static const char *after(const char *line, const char *key) {
    const char *found = strstr(line, key);
    return found ? found + strlen(key) + strspn(found + strlen(key), " :") : NULL;
}

static void call(const char *line) {
    static char filler[1 << 16];
    const char *text = after(line, "\"text\""), *bytes = after(line, "\"bytes\"");
    fputs("\"result\":{\"content\":[{\"type\":\"text\",\"text\":\"", stdout);
    if (bytes) {
        memset(filler, 'x', sizeof filler);
        for (long left = atol(bytes); left > 0; left -= sizeof filler)
            fwrite(filler, 1, (size_t)left < sizeof filler ? (size_t)left : sizeof filler, stdout);
    } else if (text) {
        fwrite(text + 1, 1, strcspn(text + 1, "\""), stdout);
    }
    fputs("\"}]}", stdout);
}

int main(void) {
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, stdin) > 0) {
        const char *id = after(line, "\"id\"");
        if (!id) continue;
        printf("{\"jsonrpc\":\"2.0\",\"id\":%.*s,", (int)strcspn(id, ",}"), id);
        if (strstr(line, "\"tools/call\""))
            call(line);
        else if (strstr(line, "\"initialize\""))
            fputs("\"result\":{\"protocolVersion\":\"2025-06-18\",\"capabilities\":{\"tools\":{}},"
                  "\"serverInfo\":{\"name\":\"bench\",\"version\":\"1\"}}", stdout);
        else if (strstr(line, "\"tools/list\""))
            fputs("\"result\":{\"tools\":[{\"name\":\"echo\",\"inputSchema\":{\"type\":\"object\"}}]}", stdout);
        else
            fputs("\"error\":{\"code\":-32601,\"message\":\"Method not found\"}", stdout);
        puts("}");
        fflush(stdout);
    }
    return 0;
}
