// Every claim about the package. Arguments choose claims by a part of their names.
import 'callbacks.dart' as callbacks;
import 'harness.dart';
import 'isolates.dart' as isolates;
import 'outbox.dart' as outbox;
import 'push.dart' as push;
import 'streams.dart' as streams;

Future<void> main(List<String> filters) {
  outbox.claims();
  callbacks.claims();
  streams.claims();
  isolates.claims();
  push.claims();
  return runClaims(filters);
}
