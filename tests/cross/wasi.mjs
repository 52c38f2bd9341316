// Runs a WASI program: node wasi.mjs PROGRAM [ARGUMENT..]
import { readFile } from "node:fs/promises";
import { argv, exit } from "node:process";
import { WASI } from "node:wasi";

const system = new WASI({ version: "preview1", args: argv.slice(2), returnOnExit: true });
// Rust's library names these, and Debian's wasi-libc lacks them. Nothing calls them without threads.
const noThreads = () => {
  throw new Error("there are no threads");
};
const imports = { ...system.getImportObject(), env: { pthread_join: noThreads, pthread_detach: noThreads } };
const { instance } = await WebAssembly.instantiate(await readFile(argv[2]), imports);
exit(instance.exports._start ? system.start(instance) : instance.exports.main(0, 0));
