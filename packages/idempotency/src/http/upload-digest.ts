import { createHash } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { wrap } from '../../../platform/src/internal.js';
import type { Upload } from '../storage/stored-response.js';

const digests = new WeakMap<IncomingMessage, UploadDigest>();

/** The digest of a body's bytes, less the boundary between its parts, which is new each time. */
export class UploadDigest {
  private readonly hash = createHash('sha256');
  private readonly boundary: string | undefined;
  /** The last bytes, which are not hashed yet because they may be the start of a boundary. */
  private tail = '';
  private bytes = 0;
  private digest: string | undefined;

  /** Observes the chunks without making the stream flow. */
  private constructor(private readonly incoming: IncomingMessage) {
    this.boundary = /boundary="?([^";]+)/i.exec(incoming.headers['content-type'] ?? '')?.[1];
    wrap(incoming, 'emit', (self, args, emit) => {
      if (args[0] === 'data' && this.digest === undefined) this.add(args[1] as Buffer | string);
      return emit.apply(self, args);
    });
  }

  /** The request's digest, which begins now if need be. There is none if the start of the body was missed. */
  static of(incoming: IncomingMessage): UploadDigest | undefined {
    if (!digests.has(incoming) && !incoming.readableDidRead)
      digests.set(incoming, new UploadDigest(incoming));
    return digests.get(incoming);
  }

  /** Returns nothing until the whole body has been read. */
  result(): Upload | undefined {
    const { complete, readableEnded, readableLength } = this.incoming;
    if (!readableEnded && !(complete && readableLength === 0)) return undefined;
    if (this.digest === undefined) {
      this.write(this.tail);
      this.digest = this.hash.digest('base64url');
    }
    return { digest: this.digest, bytes: this.bytes };
  }

  /** Reads the rest of the body, but no more of it than the other upload had. */
  async equals(other: Upload): Promise<boolean> {
    if (!this.result()) {
      for await (const _chunk of this.incoming.iterator({ destroyOnReturn: false }))
        if (this.bytes > other.bytes) break;
      this.incoming.resume();
    }
    return this.result()?.digest === other.digest;
  }

  private add(chunk: Buffer | string): void {
    const { boundary } = this;
    const text = this.tail + Buffer.from(chunk).toString('latin1');
    const parts = boundary ? text.split(boundary) : [text];
    const last = parts.pop()!;
    const settled = Math.max(0, last.length - (boundary?.length ?? 0));
    this.tail = last.slice(settled);
    this.write([...parts, last.slice(0, settled)].join('\0'));
  }

  private write(text: string): void {
    this.bytes += text.length;
    this.hash.update(text, 'latin1');
  }
}
