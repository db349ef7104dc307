// A JVM that is killed in the middle of a request.
package sendoff

import kotlinx.coroutines.awaitCancellation
import okhttp3.OkHttpClient
import java.io.File
import kotlin.test.Test
import kotlin.test.assertEquals
import kotlin.time.Duration.Companion.days
import kotlin.time.Duration.Companion.seconds

/** Enqueues a note, and hangs before or after the server has it. */
suspend fun main(args: Array<String>) {
    val (store, server, moment) = args
    val outbox = Outbox.open(File(store))
    outbox.setEndpoint("api", Endpoint(server, dedupeWindow = 30.days))
    val alice = outbox.account("alice")
    val id = alice.enqueue(note("milk"))
    val http = OkHttpTransport(OkHttpClient())
    val hanging = Transport { request ->
        if (moment == "after") check(http.send(request) is Reply)
        println(id)
        awaitCancellation()
    }
    alice.runner(logins, hanging, timeout = 3.seconds, lease = 4.seconds).run(Until.STOPPED)
}

class KillTest {
    @Test
    fun `killed before the server commits, the note has one effect`() = killed("before", replayed = null)

    @Test
    fun `killed after the server commits, the note has one effect`() = killed("after", replayed = "true")

    private fun killed(moment: String, replayed: String?) = inWorld {
        val child = start(
            "${System.getProperty("java.home")}/bin/java", "-XX:TieredStopAtLevel=1",
            "-Djna.library.path=${System.getProperty(
                "jna.library.path",
            )}",
            "-cp", System.getProperty("java.class.path"),
            "sendoff.KillTestKt", store.path, server, moment,
        )
        val id = child.inputStream.bufferedReader().readLine()
        child.destroyForcibly().waitFor()

        val alice = open().sendingTo(server).account("alice")
        assertEquals(id to true, alice.list().single().run { this.id to maybeApplied })
        alice.runner(logins).run(Until.DRAINED)

        assertEquals(listOf("milk"), inbox())
        assertEquals(replayed, alice.ended(id).reply?.header("Idempotent-Replayed"))
    }
}
