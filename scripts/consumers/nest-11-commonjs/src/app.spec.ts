import { AppModule } from './app.module';
import { exercise } from './exercise';

it("runs the tutorial's app", () => expect(exercise(AppModule)).resolves.toBeUndefined(), 30_000);
