import type { ArgumentsHost } from '@nestjs/common';
import { isForGraphqlClient, nestStatusOf } from '../../../errors/src/internal.js';
import { read, readInteger, readText } from '../../../platform/src/internal.js';
import { fieldsOf } from '../envelope/envelope.js';
import type { FailureReporter, FailureSite } from '../envelope/failure-reporter.js';
import { scopeOfFailure } from '../request/entry-scope.js';

/** The error to throw in the resolver's place. graphql-js copies its `extensions`, so no import is needed. */
export function respondOverGraphql(error: unknown, host: ArgumentsHost, reporter: FailureReporter): Error {
  const info: unknown = host.getArgs().at(-1);
  const label = `GraphQL ${readText(info, 'parentType', 'name') ?? 'resolver'}.${readText(info, 'fieldName') ?? ''}`;
  return graphqlErrorFor(error, { scope: scopeOfFailure(host), label }, reporter);
}

export function graphqlErrorFor(error: unknown, occasion: FailureSite, reporter: FailureReporter): Error {
  // The app wrote this one for the client. One that wraps another error has that error's message.
  if (isForGraphqlClient(error)) {
    const extensions = { ...(read(error, 'extensions') as object), request_id: occasion.scope.request?.id };
    const statusCode = readInteger(error, 'statusCode');
    return Object.assign(publicError(readText(error, 'message'), extensions), statusCode && { statusCode });
  }

  const answer = reporter.report(error, occasion);
  if (reporter.options.format === 'nest' && nestStatusOf(error) !== undefined) return error as Error;
  const { message, ...fields } = fieldsOf(answer);
  return publicError(message, { ...fields, status: answer.status });
}

function publicError(message: string | undefined, extensions: object): Error {
  // Outside production, Apollo sends the stack to the client.
  return Object.assign(new Error(message), { extensions, stack: message });
}
