import grpc from '@grpc/grpc-js';
import { freePort } from '../../servers/src/free-port.js';

const same = (bytes: Buffer): Buffer => bytes;
const METHOD = '/pay/Charge';

export interface GrpcClient {
  call(text?: string): Promise<unknown>;
  close(): void;
}

export function grpcClient(port: number, options?: grpc.ClientOptions): GrpcClient {
  const client = new grpc.Client(`127.0.0.1:${port}`, grpc.credentials.createInsecure(), {
    'grpc.enable_http_proxy': 0,
    ...options,
  });
  return {
    call: (text = '1') =>
      new Promise((resolve, reject) => {
        client.makeUnaryRequest(METHOD, same, same, Buffer.from(text), (error, answer) =>
          error ? reject(error) : resolve(answer),
        );
      }),
    close: () => client.close(),
  };
}

export interface GrpcServer {
  readonly port: number;
  readonly received: string[];
  stop(): void;
}

/** A real gRPC server with one method, whose messages are plain bytes. */
export async function startGrpcServer(
  answer: (done: grpc.sendUnaryData<Buffer>) => void = (done) => done(null, Buffer.from('')),
  options?: grpc.ServerOptions,
): Promise<GrpcServer> {
  const [server, port, received] = [new grpc.Server(options), await freePort(), [] as string[]];
  const handle: grpc.handleUnaryCall<Buffer, Buffer> = ({ request }, done) => {
    received.push(String(request));
    answer(done);
  };
  server.register(METHOD, handle, same, same, 'unary');
  await new Promise((resolve) =>
    server.bindAsync(`127.0.0.1:${port}`, grpc.ServerCredentials.createInsecure(), resolve),
  );
  return { port, received, stop: () => server.forceShutdown() };
}
