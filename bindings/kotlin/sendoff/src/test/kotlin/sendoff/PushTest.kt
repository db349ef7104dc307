// Push registration against the real registry, and through the app's own function.
package sendoff

import kotlinx.coroutines.channels.Channel
import kotlinx.coroutines.flow.first
import kotlinx.coroutines.launch
import okhttp3.OkHttpClient
import sendoff.push.Provider
import sendoff.push.Push
import sendoff.push.PushState
import sendoff.push.Registry
import sendoff.push.Schedule
import sendoff.push.Trigger
import sendoff.push.Upload
import sendoff.push.Uploader
import sendoff.push.push
import java.util.concurrent.atomic.AtomicInteger
import kotlin.test.Test
import kotlin.test.assertContains
import kotlin.test.assertEquals
import kotlin.test.assertIs
import kotlin.test.assertTrue
import kotlin.time.Duration
import kotlin.time.Duration.Companion.days
import kotlin.time.Duration.Companion.hours
import kotlin.time.Duration.Companion.milliseconds
import kotlin.time.Duration.Companion.minutes
import kotlin.time.Duration.Companion.seconds

class PushTest {
    private val patient = 1.minutes to 1.minutes
    private val quick = 10.milliseconds to 10.milliseconds

    private suspend fun Push.allowedFor(account: String) = apply {
        setPermission(true)
        signIn(account)
    }

    @Test
    fun `a provider that is empty, throws and hangs is registered once it answers`() = inWorld {
        val (reads, hang) = AtomicInteger() to Hang()
        val jpush = Provider("jpush") {
            when (reads.incrementAndGet()) {
                1 -> null
                2 -> ""
                3 -> error("not initialised")
                4 -> hang()
                else -> "real-id"
            }
        }
        val schedule = Schedule(retries = 50, waits = quick, tokenTimeouts = 1.seconds to 1.seconds)
        val push = open().push(listOf(jpush), Registry(server), logins, schedule)
        assertEquals(PushState.WaitingForPermission, push.status().overall)
        push.setPermission(true)
        assertEquals(PushState.WaitingForLogin, push.status().overall)
        push.signIn("alice")
        assertEquals(PushState.Registering, push.status().overall)

        launch { push.run(Until.STOPPED) }
        push.watchStatus().first { it.overall == PushState.Registered }
        hang.cancelled.await()
        assertEquals(listOf("real-id"), channels())
        val figures = push.figures().getValue("jpush")
        assertTrue(figures.succeededByRetry.keys.single() >= 4)
        assertEquals(listOf<Any?>(1L, 0.0, 0.0), with(figures) { listOf(signIns, firstAttemptRate, finalFailureRate) })
    }

    @Test
    fun `the token follows its changes and the account that is signed in`() = inWorld {
        val outbox = open()
        var token = "T1"
        val registry = Registry(server, OkHttpTransport(OkHttpClient()))
        val schedule = Schedule(5, quick, patient, 1.minutes, Duration.ZERO, 1.days)
        val push = outbox.push(listOf(Provider("fcm") { token }), registry, logins, schedule).allowedFor("alice")
        push.run(Until.IDLE)
        assertEquals(listOf("T1"), channels("alice"))

        token = "T2"
        push.trigger(Trigger.TOKEN_CHANGED)
        push.run(Until.IDLE)
        assertEquals(listOf("T2"), channels("alice"))

        outbox.account("alice").signOut(Unsent.KEEP)
        push.run(Until.IDLE)
        assertEquals(emptyList(), channels("alice"))

        push.signIn("bob")
        Trigger.entries.forEach { push.trigger(it) }
        push.run(Until.IDLE)
        assertEquals(listOf("T2"), channels("bob"))
    }

    @Test
    fun `a backup channel registers while the first is retrying`() = inWorld {
        val providers = listOf(Provider("jpush", priority = 10) { "" }, Provider("xiaomi") { "mi-id" })
        val schedule = Schedule(waits = 1.hours to 1.hours, tokenTimeouts = patient)
        val push = open().push(providers, Registry(server), logins, schedule).allowedFor("alice")
        assertEquals(Push.ACCOUNT, push.run(Until.IDLE).next.first().account)

        val status = push.status()
        assertEquals(PushState.Registered, status.overall)
        assertEquals(1, assertIs<PushState.Retrying>(status.providers["jpush"]).retry)
        assertEquals(listOf("mi-id"), channels())
    }

    @Test
    fun `the app's own upload binds and unbinds, and its final failure is reported`() = inWorld {
        val (uploads, reports) = Channel<Upload>(Channel.UNLIMITED) to Channel<ErrorReport>(Channel.UNLIMITED)
        val uploader = Uploader { upload ->
            uploads.send(upload)
            if (upload.token == null) Outcome.Delivered() else Outcome.Rejected("code 4001")
        }
        val outbox = open(onError = { reports.trySend(it) })
        val push = outbox.push(
            listOf(
                Provider("jpush", 3) {
                    "id"
                },
            ),
            uploader,
            logins,
            Schedule(tokenTimeouts = patient),
        )
        push.allowedFor("alice").run(Until.IDLE)

        val bind = uploads.receive()
        assertEquals(
            listOf<Any?>(push.installation(), "jpush", "alice", "id", 3, "alice"),
            with(bind) { listOf(installation, provider, account, token, priority, credentials?.account) },
        )
        val failed = assertIs<PushState.Failed>(push.status().overall)
        assertContains(failed.cause, "code 4001")
        var report = reports.receive()
        while (report.label != "push-failed") report = reports.receive()
        assertEquals("jpush" to failed, report.provider to report.pushState)

        push.signOut()
        push.run(Until.IDLE)
        assertEquals(null to bind.secret, uploads.receive().run { token to secret })
    }
}
