// Makes one call with Azure's own SDK on a signed URL.
//
//   azure.js CALL URL [ARGUMENT...]
//
// Uploads read standard input, and downloads write to standard output.
import { createHash } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { AppendBlobClient, BlockBlobClient, generateBlobSASQueryParameters } from "@azure/storage-blob";

const BLOCK_SIZE = 256 * 1024;
const [name, url, ...parameters] = process.argv.slice(2);
const blob = new BlockBlobClient(url);
const blockId = (number) => btoa(String(number).padStart(6, "0"));

const calls = {
  async "upload-whole"() {
    await blob.uploadData(await buffer(process.stdin));
  },
  async "upload-blocks"() {
    await blob.uploadData(await buffer(process.stdin), { blockSize: BLOCK_SIZE, maxSingleShotSize: 0 });
  },
  async "upload-stream"() {
    await blob.uploadStream(process.stdin, BLOCK_SIZE);
  },
  async "upload-appended"() {
    const appended = new AppendBlobClient(url);
    const data = await buffer(process.stdin);
    await appended.create();
    await appended.appendBlock(data, data.length);
    await appended.seal();
  },
  // The payload is that stretch of the source, and then standard input.
  async "upload-after-copy"(source, offset, count) {
    const data = await buffer(process.stdin);
    const transactionalContentMD5 = createHash("md5").update(data).digest();
    await blob.stageBlockFromURL(blockId(1), source, Number(offset), Number(count));
    await blob.stageBlock(blockId(2), data, data.length, { transactionalContentMD5 });
    await blob.commitBlockList([blockId(1), blockId(2)]);
  },
  async "download-stream"(offset = 0) {
    const { etag } = await blob.getProperties();
    const reply = await blob.download(Number(offset), undefined, { conditions: { ifMatch: etag } });
    return buffer(reply.readableStreamBody);
  },
  async "download-blocks"(offset = 0) {
    return blob.downloadToBuffer(Number(offset), undefined, { blockSize: BLOCK_SIZE });
  },
  // The signature that the URL's user delegation SAS should have.
  async "sign-again"(account, value) {
    const { pathname, searchParams } = new URL(url);
    const [, containerName, blobName] = pathname.match(/^\/(.+?)\/(.+)/);
    const { sp, se, sv, skoid, sktid, skt, ske, sks, skv } = Object.fromEntries(searchParams);
    const grant = { containerName, blobName, permissions: sp, expiresOn: new Date(se), version: sv };
    const key = {
      signedObjectId: skoid,
      signedTenantId: sktid,
      signedStartsOn: new Date(skt),
      signedExpiresOn: new Date(ske),
      signedService: sks,
      signedVersion: skv,
      value,
    };
    return generateBlobSASQueryParameters(grant, key, account).signature;
  },
};

process.stdout.write((await calls[name](...parameters)) ?? "");
