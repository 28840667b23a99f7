import type { ArgumentsHost } from '@nestjs/common';

import { namesOf, read, readText } from '../../../core/src/internal.js';
import { fieldsOf } from '../errors/envelope.js';
import type { FailureReporter } from '../errors/failure-reporter.js';
import { scopeOfFailure } from '../request/entry-scope.js';

/** The error to throw in the resolver's place. graphql-js copies its `extensions`, so no import is needed. */
export function answerOverGraphql(error: unknown, host: ArgumentsHost, reporter: FailureReporter): Error {
  const scope = scopeOfFailure(host);
  // The app wrote this one for the client. One that wraps another error has that error's message.
  if (namesOf(error).includes('GraphQLError') && read(error, 'originalError') === undefined) {
    return publicError(readText(error, 'message'), {
      ...(read(error, 'extensions') as object),
      request_id: scope.request?.id,
    });
  }

  const info: unknown = host.getArgs().at(-1);
  const label = `GraphQL ${readText(info, 'parentType', 'name') ?? 'resolver'}.${readText(info, 'fieldName') ?? ''}`;
  const answer = reporter.report(error, { scope, label });
  const { message, ...fields } = fieldsOf(answer);
  return publicError(message, { ...fields, status: answer.status });
}

function publicError(message: string | undefined, extensions: object): Error {
  // Outside production, Apollo sends the stack to the client.
  return Object.assign(new Error(message), { extensions, stack: message });
}
