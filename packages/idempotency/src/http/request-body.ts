import type { IncomingMessage } from 'node:http';
import type { HttpExchange } from '../../../nest/src/internal.js';
import { read } from '../../../platform/src/internal.js';
import type { Uploads } from '../storage/stored-response.js';
import { UploadDigest } from './upload-digest.js';

/** Types whose parsers leave all of the content in `request.body`. */
const FIELDS_ONLY = /^application\/(x-www-form-urlencoded|([^;]+\+)?json)$/;

const mediaTypeOf = ({ headers }: IncomingMessage): string =>
  (headers['content-type'] ?? '').split(';', 1)[0]!.trim().toLowerCase();

function hasBody(incoming: IncomingMessage): boolean {
  const { headers } = incoming;
  if ('content-length' in headers) return Number(headers['content-length']) > 0;
  // HTTP/2 needs neither header.
  return 'transfer-encoding' in headers || read(incoming, 'stream', 'endAfterHeaders') === false;
}

/** Must run before any middleware, since an upload's parser may put files anywhere, under names that are new each time. */
export function startUploadDigest(incoming: IncomingMessage): void {
  if (hasBody(incoming) && !FIELDS_ONLY.test(mediaTypeOf(incoming))) UploadDigest.of(incoming);
}

/** A request's body, as it is after the guards. What `request.body` does not hold is compared by its bytes. */
export class RequestBody {
  /** `request.body`, unless the stream is still to be read. */
  readonly parsed: unknown;
  /** What can be compared before the handler runs. */
  readonly comparable: unknown;
  private readonly isUnread: boolean;
  private readonly digest: UploadDigest | undefined;

  constructor({ incoming, frameworkRequest }: HttpExchange) {
    const type = mediaTypeOf(incoming);
    this.isUnread = hasBody(incoming) && !incoming.readableDidRead;
    this.parsed = this.isUnread ? undefined : read(frameworkRequest, 'body');
    const comparesBytes = hasBody(incoming) && (this.parsed === undefined || !FIELDS_ONLY.test(type));
    this.digest = comparesBytes ? UploadDigest.of(incoming) : undefined;
    const isParsedUsable = !this.digest || (this.parsed !== undefined && !type.startsWith('multipart/'));
    this.comparable = isParsedUsable
      ? ['parsed', this.parsed ?? (hasBody(incoming) ? read(frameworkRequest, 'rawBody') : undefined)]
      : ['bytes', type];
  }

  /** What to keep with the response. */
  uploads(): Uploads {
    return { [this.isUnread ? 'upload' : 'parsedUpload']: this.digest?.result() };
  }

  async matches({ upload, parsedUpload }: Uploads): Promise<boolean> {
    const first = upload ?? parsedUpload;
    return !first || (this.digest !== undefined && this.digest.equals(first));
  }
}
