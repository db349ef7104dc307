// Sends through the app's own OkHttp client: each request once, and "not sent" only when that is certain.
package sendoff

import kotlinx.coroutines.suspendCancellableCoroutine
import okhttp3.Authenticator
import okhttp3.Call
import okhttp3.Callback
import okhttp3.ConnectionPool
import okhttp3.CookieJar
import okhttp3.Dispatcher
import okhttp3.Headers
import okhttp3.Interceptor
import okhttp3.OkHttpClient
import okhttp3.RequestBody
import okhttp3.Response
import okio.Buffer
import okio.BufferedSink
import okio.blackholeSink
import java.io.IOException
import java.util.concurrent.TimeUnit
import kotlin.coroutines.resume

/**
 * A [Transport] with the TLS, pinning, proxy, DNS and interceptors of [client]. The app must depend on OkHttp.
 *
 * The client's retries, redirects, authenticator, cookies, cache and timeouts are left out. Leave out any interceptor
 * that adds the current user's token too: an operation must travel with its own account's [Credentials].
 */
class OkHttpTransport(client: OkHttpClient) : Transport {
    private val client = client.newBuilder()
        .retryOnConnectionFailure(false)
        .followRedirects(false)
        .authenticator(Authenticator.NONE)
        .cookieJar(CookieJar.NO_COOKIES)
        .cache(null)
        .readTimeout(0, TimeUnit.SECONDS)
        .writeTimeout(0, TimeUnit.SECONDS)
        .callTimeout(0, TimeUnit.SECONDS)
        // Servers often close a connection after 5 idle seconds, and a request written to that may have been applied.
        .connectionPool(ConnectionPool(8, 4, TimeUnit.SECONDS))
        // The runner limits the concurrency. A second queue would only use up attempts' time.
        .dispatcher(
            Dispatcher(client.dispatcher.executorService).apply {
                maxRequests = Int.MAX_VALUE
                maxRequestsPerHost = Int.MAX_VALUE
            },
        )
        .build()

    override suspend fun send(request: Request): TransportResult {
        val trip = Trip()
        val call = try {
            client.newBuilder()
                .connectTimeout(
                    (request.timeout.inWholeMilliseconds * 4 / 5).coerceIn(1, 10_000),
                    TimeUnit.MILLISECONDS,
                )
                .addInterceptor(trip::connect)
                .apply { networkInterceptors().add(0, Interceptor(trip::leave)) }
                .build()
                .newCall(request.forOkHttp())
        } catch (_: IllegalArgumentException) {
            // The message may quote a header's value.
            return TransportResult.NotSent("OkHttp cannot make a request of this method, URL and headers")
        }
        return suspendCancellableCoroutine { caller ->
            caller.invokeOnCancellation { call.cancel() }
            call.enqueue(
                object : Callback {
                    override fun onFailure(call: Call, e: IOException) = caller.resume(trip.failure(e))

                    override fun onResponse(call: Call, response: Response) = try {
                        caller.resume(response.use { it.read(request.replyLimit) })
                    } catch (broken: IOException) {
                        onFailure(call, broken)
                    }
                },
            )
        }
    }
}

/** How far one request got. OkHttp runs all of a call's interceptors and its callback on one thread. */
private class Trip {
    private var reachedOkHttp = false
    private var left = false
    private var retryAfter = emptyList<String>()

    /** The last application interceptor. One before it may send by another way, of which nothing is known. */
    fun connect(chain: Interceptor.Chain): Response {
        reachedOkHttp = true
        val response = chain.proceed(chain.request()).newBuilder()
        retryAfter.forEach { response.addHeader("Retry-After", it) }
        return response.build()
    }

    /** The first network interceptor, which runs once there is a connection and before anything is written to it. */
    fun leave(chain: Interceptor.Chain): Response {
        if (left) throw IOException("a second send of one attempt was refused")
        left = true
        val response = chain.proceed(chain.request())
        // Even with retries off, OkHttp repeats a request after a 503 with `Retry-After: 0`, and throws on a long one.
        retryAfter = response.headers("Retry-After").filter { value -> value.all { it in ' '..'~' } }
        return response.newBuilder().removeHeader("Retry-After").build()
    }

    fun failure(error: IOException) = when {
        reachedOkHttp && !left -> TransportResult.NotSent("cannot connect: $error")
        else -> TransportResult.Interrupted("the connection broke: $error")
    }
}

private fun Request.forOkHttp(): okhttp3.Request {
    val once = object : RequestBody() {
        override fun contentType() = null

        override fun contentLength() = body.size.toLong()

        override fun isOneShot() = true

        override fun writeTo(sink: BufferedSink) {
            sink.write(body)
        }
    }
    val all = Headers.Builder()
    headers.forEach { (name, value) -> all.addUnsafeNonAscii(name, value) }
    val hasBody = body.isNotEmpty() || method !in setOf("GET", "HEAD", "DELETE")
    return okhttp3.Request.Builder().url(url).headers(all.build()).method(method, once.takeIf { hasBody }).build()
}

/** A reply counts only once it has ended, so the part past the limit is read and dropped. */
private fun Response.read(limit: Int): Reply {
    val kept = Buffer()
    body?.source()?.let { source ->
        source.request(limit + 1L)
        kept.write(source, minOf(source.buffer.size, limit + 1L))
        source.readAll(blackholeSink())
    }
    return Reply(code, headers.toMultimap().mapValues { it.value.joinToString(", ") }, kept.readByteArray())
}
