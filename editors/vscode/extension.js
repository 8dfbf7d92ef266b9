// Runs `dtypec lsp`, and shows what it says. It speaks only as much of the protocol as that needs.
"use strict";

const vscode = require("vscode");
const { Connection } = require("./connection");
const convert = require("./convert");

// VS Code takes a .h file for C++.
const SELECTOR = [
  { scheme: "file", language: "c" },
  { scheme: "file", language: "cpp", pattern: "**/*.h" },
];

const CAPABILITIES = {
  textDocument: {
    publishDiagnostics: { relatedInformation: true },
    hover: { contentFormat: ["markdown"] },
    codeAction: { codeActionLiteralSupport: { codeActionKind: { valueSet: ["quickfix"] } } },
    inlayHint: {},
  },
  workspace: { inlayHint: { refreshSupport: true } },
};

const PYTHON = { scheme: "file", language: "python" };

const setting = (name) => vscode.workspace.getConfiguration("dtypec").get(name);
const isOurs = (document) =>
  vscode.languages.match(setting("checkScripts") ? [...SELECTOR, PYTHON] : SELECTOR, document) > 0;
const identify = (document) => ({ uri: document.uri.toString() });

/** checkScripts has the scope "machine", so VS Code never reads it from a workspace's files. */
function serverArguments() {
  if (!setting("checkScripts")) return ["lsp"];
  const python = setting("python");
  return ["lsp", "--check-scripts", ...(python ? [`--python=${python}`] : [])];
}

/** One run of the server, with all that is registered for it. */
class Session {
  constructor(log) {
    this.diagnostics = vscode.languages.createDiagnosticCollection("dtypec");
    this.hintsChanged = new vscode.EventEmitter();
    this.disposables = [this.diagnostics, this.hintsChanged];

    const command = setting("path") || "dtypec";
    const folder = vscode.workspace.workspaceFolders?.[0].uri.fsPath;
    this.server = new Connection(command, serverArguments(), folder, {
      handlers: {
        "textDocument/publishDiagnostics": (params) => this.#show(params),
        "workspace/inlayHint/refresh": () => this.hintsChanged.fire(),
        "window/showMessage": ({ message }) => vscode.window.showErrorMessage(message),
        "window/logMessage": ({ message }) => log.appendLine(message),
      },
      onLog: (text) => log.append(text),
      onEnd: (reason) => this.#fail(`${command} lsp ${reason}.`),
    });
  }

  async start() {
    const params = { processId: process.pid, rootUri: null, capabilities: CAPABILITIES };
    if (!(await this.server.request("initialize", params))) return;
    this.server.notify("initialized", {});
    this.#synchronize();
    this.#provide();
  }

  async stop() {
    await this.server.close();
    this.#dispose();
  }

  #dispose() {
    this.disposables.splice(0).forEach((disposable) => disposable.dispose());
  }

  async #fail(message) {
    this.#dispose();
    const choice = await vscode.window.showErrorMessage(message, "Restart", "Set the Path");
    if (choice === "Restart") {
      vscode.commands.executeCommand("dtypec.restart");
    } else if (choice) {
      vscode.commands.executeCommand("workbench.action.openSettings", "dtypec.path");
    }
  }

  #show({ uri, diagnostics }) {
    this.diagnostics.set(vscode.Uri.parse(uri), diagnostics.map(convert.toDiagnostic));
  }

  #synchronize() {
    const tell = (method, document, details, others) => {
      if (!isOurs(document)) return;
      const textDocument = { ...identify(document), ...details };
      this.server.notify(`textDocument/${method}`, { textDocument, ...others });
    };
    const open = (document) => {
      const { languageId, version } = document;
      if (isOurs(document)) {
        tell("didOpen", document, { languageId, version, text: document.getText() });
      }
    };
    const change = ({ document, contentChanges: changes }) => {
      const contentChanges = changes.map(({ range, text }) => ({
        range: convert.fromRange(range),
        text,
      }));
      // Without changes, the event only says that the document is now dirty, or clean.
      if (changes.length) {
        tell("didChange", document, { version: document.version }, { contentChanges });
      }
    };
    vscode.workspace.textDocuments.forEach(open);
    this.disposables.push(
      vscode.workspace.onDidOpenTextDocument(open),
      vscode.workspace.onDidChangeTextDocument(change),
      vscode.workspace.onDidSaveTextDocument((document) => tell("didSave", document)),
      vscode.workspace.onDidCloseTextDocument((document) => tell("didClose", document)),
    );
  }

  #provide() {
    const ask = (method, document, params, token) => {
      const textDocument = identify(document);
      return this.server.request(`textDocument/${method}`, { textDocument, ...params }, token);
    };
    const provideHover = async (document, where, token) => {
      const hover = await ask("hover", document, { position: convert.fromPosition(where) }, token);
      return hover && convert.toHover(hover);
    };
    const provideInlayHints = async (document, where, token) => {
      const hints = await ask("inlayHint", document, { range: convert.fromRange(where) }, token);
      return hints?.map(convert.toHint);
    };
    const provideCodeActions = async (document, where, _context, token) => {
      const params = { range: convert.fromRange(where), context: { diagnostics: [] } };
      return (await ask("codeAction", document, params, token))?.map(convert.toAction);
    };
    this.disposables.push(
      vscode.languages.registerHoverProvider(SELECTOR, { provideHover }),
      vscode.languages.registerInlayHintsProvider(SELECTOR, {
        provideInlayHints,
        onDidChangeInlayHints: this.hintsChanged.event,
      }),
      vscode.languages.registerCodeActionsProvider(
        SELECTOR,
        { provideCodeActions },
        { providedCodeActionKinds: [vscode.CodeActionKind.QuickFix] },
      ),
    );
  }
}

let session;

function activate(context) {
  const log = vscode.window.createOutputChannel("dtypec");
  let restarts = Promise.resolve(); // one at a time, or a server could be left running
  // A Python file activates the extension, but is no reason to start a server unless one opts in.
  const startIfNeeded = () => {
    if (session || !vscode.workspace.textDocuments.some(isOurs)) return;
    session = new Session(log);
    session.start();
  };
  const restart = () => {
    restarts = restarts.then(async () => {
      await session?.stop();
      session = undefined;
      startIfNeeded();
    });
  };
  context.subscriptions.push(
    log,
    vscode.commands.registerCommand("dtypec.restart", restart),
    vscode.workspace.onDidOpenTextDocument(startIfNeeded),
    vscode.workspace.onDidChangeConfiguration((event) => {
      if (event.affectsConfiguration("dtypec")) restart();
    }),
  );
  restart();
}

function deactivate() {
  return session?.stop();
}

module.exports = { activate, deactivate };
