// Usage: dart run example/notes.dart STORE SERVER [NOTE]
//
// Give it a note while the server is down, and kill it. Start the server, and run it again without
// a note: the note arrives once.
import 'package:sendoff/sendoff.dart';

Future<void> main(List<String> arguments) async {
  final [store, server, ...notes] = arguments;

  final outbox = await Outbox.open(store);
  await outbox.setEndpoint('api', server, dedupeWindow: const Duration(days: 30));
  final alice = outbox.account('alice');

  for (final note in notes) {
    await alice.enqueue(Operation('POST', '/inbox/notes', endpoint: 'api', json: {'text': note}));
  }
  alice.watch().listen((unsent) {
    for (final operation in unsent) {
      print('${operation.state.name}: ${operation.cause ?? operation.target}');
    }
  });

  final report = await alice.runner().run(Until.drained);
  print('delivered ${report.delivered}');
  await outbox.close();
}
