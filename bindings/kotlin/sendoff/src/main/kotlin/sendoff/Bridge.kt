// The one way to the native library: its calls become suspend functions, and its questions become coroutines. No
// caller's thread ever waits, and no exception of the app's reaches the library.
package sendoff

import kotlinx.coroutines.CancellationException
import kotlinx.coroutines.CompletableDeferred
import kotlinx.coroutines.CoroutineScope
import kotlinx.coroutines.CoroutineStart
import kotlinx.coroutines.Dispatchers
import kotlinx.coroutines.Job
import kotlinx.coroutines.NonCancellable
import kotlinx.coroutines.SupervisorJob
import kotlinx.coroutines.channels.Channel
import kotlinx.coroutines.flow.Flow
import kotlinx.coroutines.flow.channelFlow
import kotlinx.coroutines.flow.conflate
import kotlinx.coroutines.flow.flowOn
import kotlinx.coroutines.flow.map
import kotlinx.coroutines.launch
import kotlinx.coroutines.withContext
import kotlinx.serialization.json.JsonElement
import kotlinx.serialization.json.JsonNull
import kotlinx.serialization.json.JsonObject
import kotlinx.serialization.json.jsonObject
import sendoff.ffi.Listener
import sendoff.ffi.Session
import java.util.concurrent.ConcurrentHashMap
import java.util.concurrent.atomic.AtomicLong

/** Answers the library's questions about one runner, watch or source. */
internal fun interface Answerer {
    suspend fun answer(question: String, args: JsonObject): Any?
}

internal class Bridge(private val scheduler: Scheduler?, private val errorHook: ErrorHook?) {
    /** Where the app's functions run. They may block. */
    private val scope = CoroutineScope(SupervisorJob() + Dispatchers.IO)

    /** By the number of a runner or a call, or by the account of a source. */
    val answerers = ConcurrentHashMap<Any, Answerer>()

    private val numbers = AtomicLong()
    private val calls = ConcurrentHashMap<Long, CompletableDeferred<JsonElement>>()
    private val questions = ConcurrentHashMap<Long, Job>()
    private val messages = Channel<String>(Channel.UNLIMITED)

    /** First in, first out: two enqueues that start in order are stored in order. It also guards [released]. */
    private val outgoing = Dispatchers.Default.limitedParallelism(1)
    private var released = false
    private val reporting = Dispatchers.IO.limitedParallelism(1)

    private val session = Session(
        object : Listener {
            override fun deliver(message: String) = messages.trySend(message).isSuccess
        },
    )

    init {
        scope.launch { for (message in messages) receive(wire.parseToJsonElement(message).jsonObject) }
    }

    fun newNumber() = numbers.incrementAndGet()

    /** With [awaitsStop], a cancelled caller resumes only once the library has wound the call down. */
    suspend fun call(name: String, args: JsonObject, awaitsStop: Boolean = false, id: Long = newNumber()): JsonElement {
        val result = CompletableDeferred<JsonElement>()
        try {
            withContext(outgoing) {
                if (released) throw closed()
                calls[id] = result
                try {
                    session.call(id.toULong(), name, args.toString())
                } catch (_: CharacterCodingException) {
                    calls.remove(id)
                    throw SendoffException(ErrorKind.INVALID, "a text has a lone surrogate, such as half an emoji")
                }
            }
            return result.await()
        } catch (cancellation: CancellationException) {
            withContext(NonCancellable + outgoing) {
                if (calls.containsKey(id)) {
                    session.cancel(id.toULong())
                    if (awaitsStop) result.join()
                }
            }
            throw cancellation
        }
    }

    suspend fun <T> read(name: String, args: JsonObject, convert: (JsonElement) -> T): T {
        val result = call(name, args)
        return withContext(Dispatchers.Default) { convert(result) }
    }

    suspend inline fun <reified T> get(name: String, vararg args: Pair<String, Any?>): T =
        read(name, fields(*args)) { it.decode<T>() }

    suspend fun text(name: String, vararg args: Pair<String, Any?>) = read(name, fields(*args)) { it.toString() }

    suspend fun tell(name: String, vararg args: Pair<String, Any?>) {
        call(name, fields(*args))
    }

    /** A call whose end no one waits for. */
    fun post(name: String, vararg args: Pair<String, Any?>) {
        scope.launch(start = CoroutineStart.UNDISPATCHED) { runCatching { tell(name, *args) } }
    }

    fun changes(name: String, args: JsonObject): Flow<JsonElement> = channelFlow {
        val id = newNumber()
        answerers[id] = Answerer { _, changed -> send(changed.getValue("value")).let { null } }
        try {
            call(name, args, id = id)
        } finally {
            answerers.remove(id)
        }
    }.conflate()

    inline fun <reified T> watch(name: String, vararg args: Pair<String, Any?>): Flow<T> =
        changes(name, fields(*args)).map { it.decode<T>() }.flowOn(Dispatchers.Default).conflate()

    suspend fun close() = withContext(NonCancellable + outgoing) {
        if (!released) runCatching { tell("close") }
        if (!released) {
            released = true
            session.release()
            messages.close()
            calls.values.forEach { it.completeExceptionally(closed()) }
            calls.clear()
            questions.values.forEach { it.cancel() }
            answerers.clear()
        }
    }

    private fun receive(message: JsonObject) {
        when (message.field<String>("type")) {
            "result" -> calls.remove(message.field("id"))?.complete(message["value"] ?: JsonNull)

            "error" -> {
                val error = message.getValue("error").jsonObject
                val exception = SendoffException(error.field("kind"), error.field("message"))
                calls.remove(message.field("id"))?.completeExceptionally(exception)
            }

            "question" -> ask(message.field("id"), message.field("name"), message.getValue("args").jsonObject)

            "withdrawn" -> questions[message.field("id")]?.cancel()

            "event" -> when (message.field<String>("name")) {
                // A scheduler that throws has dropped a wake-up, which the next sweep repeats.
                "wake" -> runCatching { scheduler?.ask(message.field("value")) }

                "error" -> scope.launch(reporting) { runCatching { errorHook?.onError(message.field("value")) } }
            }
        }
    }

    private fun ask(id: Long, question: String, args: JsonObject) {
        val asked: Any =
            args.field<Long?>("runner") ?: args.field<Long?>("call") ?: args.field<String?>("account") ?: ""
        val job = scope.launch(start = CoroutineStart.LAZY) {
            val answer = try {
                fields("value" to encode(answerers.getValue(asked).answer(question, args)))
            } catch (thrown: Throwable) {
                // A cancellation too: it may be the app's own `withTimeout`, and a withdrawn answer is ignored.
                fields("error" to describe(thrown))
            }
            // There is no caller to refuse here, so a lone surrogate is replaced.
            session.answer(id.toULong(), answer.toString().encodeToByteArray().decodeToString())
        }
        questions[id] = job
        job.invokeOnCompletion { questions.remove(id) }
        job.start()
    }

    private fun closed() = SendoffException(ErrorKind.CLOSED, "the outbox is closed")
}

/** What was thrown and where. A cause is stored and reported, and the message may quote a token or a payload. */
internal fun describe(thrown: Throwable) =
    listOfNotNull(thrown.javaClass.name, thrown.stackTrace.firstOrNull()).joinToString(" at ")
