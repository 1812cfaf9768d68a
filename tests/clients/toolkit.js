// Makes one call with GitHub's own toolkit, as an action would, configured by the environment.
//
//   toolkit.js save KEY PATH | restore PATH KEY... | upload-artifact NAME PATH
//
// The call's result is the last line of output, as JSON.
import dns from "node:dns";

// Every host name is this machine, so that tests can give the server any name.
const systemLookup = dns.lookup;
dns.lookup = (_name, ...rest) => systemLookup("127.0.0.1", ...rest);

const calls = {
  async save(key, path) {
    const { saveCache } = await import("@actions/cache");
    return saveCache([path], key);
  },
  async restore(path, key, ...restoreKeys) {
    const { restoreCache } = await import("@actions/cache");
    return restoreCache([path], key, restoreKeys);
  },
  async "upload-artifact"(name, path) {
    const { DefaultArtifactClient } = await import("@actions/artifact");
    return new DefaultArtifactClient().uploadArtifact(name, [path], ".");
  },
};

const [name, ...parameters] = process.argv.slice(2);
const result = await calls[name](...parameters);
// Like the cache action, do not wait for the toolkit's timers and idle sockets.
process.stdout.write(`\n${JSON.stringify(result ?? null)}\n`, () => process.exit());
