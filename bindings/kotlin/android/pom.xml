<?xml version="1.0" encoding="UTF-8"?>
<!--
  Compiles and tests the Android sources with no Android SDK: against the real framework classes and the real
  WorkManager, under Robolectric. It ships nothing; build.gradle.kts makes the AAR.
-->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>sendoff</groupId>
    <artifactId>sendoff-parent</artifactId>
    <version>0.1.0</version>
  </parent>
  <artifactId>sendoff-android-check</artifactId>

  <properties>
    <android.version>15-robolectric-12650502</android.version>
    <maven.install.skip>true</maven.install.skip>
  </properties>

  <dependencies>
    <dependency>
      <groupId>sendoff</groupId>
      <artifactId>sendoff</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>org.robolectric</groupId>
      <artifactId>android-all</artifactId>
      <version>${android.version}</version>
      <scope>provided</scope>
    </dependency>
    <dependency>
      <groupId>androidx.work</groupId>
      <artifactId>work-runtime</artifactId>
      <version>2.10.0</version>
      <type>aar</type>
    </dependency>
    <dependency>
      <groupId>org.robolectric</groupId>
      <artifactId>robolectric</artifactId>
      <version>4.15.1</version>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>com.squareup.okhttp3</groupId>
      <artifactId>okhttp</artifactId>
      <scope>test</scope>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <executions>
          <execution>
            <id>aars</id>
            <phase>generate-sources</phase>
            <goals><goal>copy-dependencies</goal></goals>
            <configuration>
              <includeTypes>aar</includeTypes>
              <outputDirectory>${project.build.directory}/aars</outputDirectory>
            </configuration>
          </execution>
          <!-- Robolectric would otherwise download this by itself, past Maven's settings. -->
          <execution>
            <id>runtime</id>
            <phase>generate-test-resources</phase>
            <goals><goal>copy</goal></goals>
            <configuration>
              <artifactItems>
                <artifactItem>
                  <groupId>org.robolectric</groupId>
                  <artifactId>android-all-instrumented</artifactId>
                  <version>${android.version}-i7</version>
                </artifactItem>
              </artifactItems>
              <outputDirectory>${project.build.directory}/robolectric</outputDirectory>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <!-- Maven puts no AAR on a class path, so their classes go beside ours. -->
      <plugin>
        <artifactId>maven-antrun-plugin</artifactId>
        <version>3.1.0</version>
        <executions>
          <execution>
            <phase>process-sources</phase>
            <goals><goal>run</goal></goals>
            <configuration>
              <target>
                <apply executable="unzip" dest="${project.build.directory}/aars" failonerror="true">
                  <arg line="-q -o"/>
                  <srcfile/>
                  <arg line="classes.jar -d"/>
                  <targetfile/>
                  <fileset dir="${project.build.directory}/aars" includes="*.aar"/>
                  <globmapper from="*.aar" to="*"/>
                </apply>
                <unzip dest="${project.build.outputDirectory}" overwrite="false">
                  <fileset dir="${project.build.directory}/aars" includes="*/classes.jar"/>
                </unzip>
              </target>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <groupId>org.jetbrains.kotlin</groupId>
        <artifactId>kotlin-maven-plugin</artifactId>
        <executions>
          <execution>
            <id>compile</id>
            <goals><goal>compile</goal></goals>
            <configuration>
              <sourceDirs>
                <dir>${project.basedir}/src/main/kotlin</dir>
              </sourceDirs>
              <!-- The AAR is one module with the JVM sources, so it sees their internals. -->
              <args>
                <arg>-Xfriend-paths=${project.parent.basedir}/sendoff/target/classes,${project.parent.basedir}/sendoff/target/sendoff-${project.version}.jar</arg>
              </args>
            </configuration>
          </execution>
          <execution>
            <id>test-compile</id>
            <goals><goal>test-compile</goal></goals>
            <configuration>
              <sourceDirs>
                <dir>${project.basedir}/src/test/kotlin</dir>
                <dir>${project.basedir}/../harness</dir>
                <dir>${project.basedir}/target/guide</dir>
              </sourceDirs>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-surefire-plugin</artifactId>
        <configuration>
          <!-- Robolectric has a class loader of its own, and a process binds the native library once. -->
          <reuseForks>false</reuseForks>
          <systemPropertyVariables>
            <robolectric.offline>true</robolectric.offline>
            <robolectric.dependency.dir>${project.build.directory}/robolectric</robolectric.dependency.dir>
          </systemPropertyVariables>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
