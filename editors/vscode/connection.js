// JSON-RPC with a language server that runs as a child process.
"use strict";

const { spawn } = require("child_process");

const METHOD_NOT_FOUND = -32601;
const SHUTDOWN_MILLISECONDS = 2000;

class Connection {
  /**
   * `handlers` has a function for each method that the server may call. `onEnd` is called once,
   * with the reason, unless the end was asked for.
   */
  constructor(command, args, cwd, { handlers, onLog, onEnd }) {
    this.handlers = handlers;
    this.onEnd = onEnd;
    this.pending = new Map();
    this.lastId = 0;
    this.unread = Buffer.alloc(0);
    this.isOpen = true;

    this.child = spawn(command, args, { cwd });
    this.child.stdout.on("data", (chunk) => this.#read(chunk));
    this.child.stderr.on("data", (chunk) => onLog(chunk.toString()));
    this.child.stdin.on("error", () => {}); // the process has gone, and "close" will say so
    this.child.on("error", (error) => this.#end(`could not be started (${error.message})`));
    this.child.on("close", (status, signal) => this.#end(`ended (${signal ?? `status ${status}`})`));
  }

  notify(method, params) {
    this.#send({ method, params });
  }

  /** Resolves to null if the request fails or is cancelled, or the server has gone. */
  request(method, params, token) {
    if (!this.isOpen) return Promise.resolve(null);
    const id = ++this.lastId;
    const listener = token?.onCancellationRequested(() => this.notify("$/cancelRequest", { id }));
    this.#send({ id, method, params });
    return new Promise((resolve) => this.pending.set(id, resolve)).finally(() => {
      this.pending.delete(id);
      listener?.dispose();
    });
  }

  async close() {
    this.onEnd = () => {};
    const deadline = setTimeout(() => this.child.kill("SIGKILL"), SHUTDOWN_MILLISECONDS);
    await this.request("shutdown");
    clearTimeout(deadline);
    this.notify("exit");
  }

  #send(message) {
    if (!this.isOpen) return;
    const content = JSON.stringify({ jsonrpc: "2.0", ...message });
    this.child.stdin.write(`Content-Length: ${Buffer.byteLength(content)}\r\n\r\n${content}`);
  }

  #read(chunk) {
    this.unread = Buffer.concat([this.unread, chunk]);
    for (let gap; (gap = this.unread.indexOf("\r\n\r\n")) >= 0; ) {
      const field = /Content-Length: (\d+)/i.exec(this.unread.toString("ascii", 0, gap));
      const begin = gap + 4;
      const end = begin + Number(field?.[1] ?? 0);
      if (this.unread.length < end) return;
      const content = this.unread.toString("utf8", begin, end);
      this.unread = this.unread.subarray(end);
      if (field) this.#receive(JSON.parse(content));
    }
  }

  #receive({ id, method, params, result }) {
    if (method === undefined) {
      this.pending.get(id)?.(result ?? null);
      return;
    }
    const handler = this.handlers[method];
    handler?.(params);
    if (id === undefined) return;
    const error = { code: METHOD_NOT_FOUND, message: method };
    this.#send(handler ? { id, result: null } : { id, error });
  }

  #end(reason) {
    if (!this.isOpen) return;
    this.isOpen = false;
    for (const resolve of this.pending.values()) resolve(null);
    this.onEnd(reason);
  }
}

module.exports = { Connection };
