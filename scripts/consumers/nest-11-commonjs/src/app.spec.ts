import { AppModule } from './app.module';
import { exercise } from './exercise';

it("runs the README's example", () => expect(exercise(AppModule)).resolves.toBeUndefined(), 30_000);
